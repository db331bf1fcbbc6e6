// Evaluates a graph of doe_engine.export.graph at one point. Each node keeps its own row of numbers.
function evaluator(graph) {
  const elementwise = {
    abs: Math.abs, exp: Math.exp, floor: Math.floor, log: Math.log, sin: Math.sin, sqrt: Math.sqrt,
    tanh: Math.tanh, power: Math.pow, maximum: (a, b) => Math.max(a, b),
    add: (a, b) => a + b, subtract: (a, b) => a - b, multiply: (a, b) => a * b, divide: (a, b) => a / b,
    less: (a, b) => a < b, equal: (a, b) => a === b, where: (a, b, c) => (a !== 0 ? b : c),
  };
  const doubles = (text) => new Float64Array(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)).buffer);
  const rows = graph.nodes.map((node) => (node.operation === "constant" ? doubles(node.data) : new Float64Array(node.width)));

  function step(node, number) {
    const row = rows[number], width = node.width, data = doubles(node.data);
    const operands = node.operands.map((operand) => rows[operand]), [a, b = a, c = a] = operands;
    switch (node.operation) {
      case "constant": return () => {};
      case "input": return (inputs) => row.set(inputs);
      case "take": return () => { for (let i = 0; i < width; i++) row[i] = a[data[i]]; };
      case "join": return () => operands.reduce((start, part) => (row.set(part, start), start + part.length), 0);
      case "product": return () => {
        row.fill(0);
        for (let j = 0; j < a.length; j++) for (let i = 0; i < width; i++) row[i] += a[j] * data[j * width + i];
      };
      case "sum": case "max": {
        const group = a.length / width, fold = elementwise[node.operation === "sum" ? "add" : "maximum"];
        return () => { for (let i = 0; i < width; i++) row[i] = a.subarray(i * group, (i + 1) * group).reduce(fold); };
      }
    }
    // An operand of width one has a stride of zero.
    const apply = elementwise[node.operation], [p, q, r] = [a, b, c].map((operand) => +(operand.length > 1));
    return () => { for (let i = 0; i < width; i++) row[i] = apply(a[i * p], b[i * q], c[i * r]); };
  }

  const steps = graph.nodes.map(step);
  return (inputs) => {
    for (const run of steps) run(inputs);
    return Object.fromEntries(Object.entries(graph.results).map(([name, number]) => [name, Array.from(rows[number])]));
  };
}
