// The profiler: a card for each input, with its slider and a plot of every output along it.
// The user's texts only ever enter the page as text nodes.
(() => {
  const data = JSON.parse(document.getElementById("profiler-data").textContent), predict = evaluator(data.graph);
  const WIDTH = 220, HEIGHT = 130, LEFT = 50, RIGHT = 6, TOP = 6, BOTTOM = 18;
  const LINE_POINTS = 41, MOST_BARS = 12, SETTLING_ROUNDS = 20;
  const numbers = data.outputs.filter((output) => !output.axis), curves = data.outputs.filter((output) => output.axis);
  let point = [...data.start], waiting = false;

  const short = (value, digits = 4) => {
    const rounded = +value.toPrecision(digits), size = Math.abs(rounded);
    return size >= 1e6 || (size && size < 1e-3) ? rounded.toExponential().replace("e+", "e") : String(rounded);
  };
  const titled = (item) => (item.unit ? `${item.name} (${item.unit})` : item.name);
  const inUnits = (output, value) => (output.log ? Math.exp(value) : value);
  // As many digits as tell apart values that lie `gap` from each other.
  const digitsFor = (value, gap) => Math.min(12, Math.max(3, Math.ceil(Math.log10(Math.abs(value) / gap)) + 1 || 3));

  function add(parent, tag, attributes = {}, text = "") {
    const drawn = tag === "svg" || parent instanceof SVGElement;
    const child = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
    child.textContent = text;
    return parent.appendChild(child);
  }

  // The point with one input at a value. Where an equality ties inputs, the others give way by the room they have.
  function moved(input, value) {
    const values = [...point], free = data.inputs.filter((other) => other !== input && other.continuous);
    values[input.position] = value;
    for (let round = 0; round < SETTLING_ROUNDS; round++) {
      for (const { weights, total } of data.equalities) {
        const lack = total - weights.reduce((sum, weight, at) => sum + weight * values[at], 0);
        const rooms = free.map(({ position, stops }) => (weights[position] ? stops.at(weights[position] * lack > 0 ? -1 : 0) - values[position] : 0));
        const reach = free.reduce((sum, { position }, at) => sum + weights[position] * rooms[at], 0);
        if (reach) free.forEach(({ position }, at) => (values[position] += Math.min(1, lack / reach) * rooms[at]));
      }
    }
    return values;
  }

  // From a value to its share of the way along an axis with these stops.
  function scale(stops, log, even) {
    if (even) return (value) => (stops.indexOf(value) + 0.5) / stops.length;
    const warp = log ? Math.log : (value) => value, low = warp(stops[0]), high = warp(stops.at(-1));
    return (value) => (warp(value) - low) / (high - low);
  }

  // Two to five of them between two values: powers of ten on a long log scale, and else multiples of a step.
  function roundNumbers(low, high, log) {
    if (log && high > 100 * low) {
      const stride = Math.ceil(Math.log10(high / low) / 4), first = Math.ceil(Math.log10(low));
      return [0, 1, 2, 3].map((count) => 10 ** (first + count * stride)).filter((tick) => tick <= high);
    }
    const decade = 10 ** Math.floor(Math.log10((high - low) / 5));
    const step = decade * [1, 2, 5, 10].find((factor) => 5 * decade * factor >= high - low);
    const even = [0, 1, 2, 3, 4].map((count) => (Math.ceil(low / step) + count) * step).filter((tick) => tick <= high);
    return log && high > 10 * low ? [2 * low, Math.sqrt(low * high), high / 2].map((tick) => +tick.toPrecision(1)) : even;
  }

  // A plot of one output, and the function that draws points {share, mean, half} in it.
  function plot(parent, output, label, ends, bars) {
    add(parent, "div", { class: "name" }, titled(output));
    const svg = add(parent, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label });
    const [low, high] = output.range, width = WIDTH - LEFT - RIGHT, height = HEIGHT - TOP - BOTTOM;
    const x = (share) => (share * width).toFixed(1), y = (value) => (((high - value) / (high - low)) * height).toFixed(1);
    for (const tick of roundNumbers(inUnits(output, low), inUnits(output, high), output.log)) {
      const at = TOP + +y(output.log ? Math.log(tick) : tick);
      add(svg, "path", { class: "grid", d: `M${LEFT} ${at}h${width}` });
      add(svg, "text", { x: LEFT - 4, y: at + 4, "text-anchor": "end" }, short(tick, 12));
    }
    ends.forEach((text, side) => add(svg, "text", { x: LEFT + side * width, y: HEIGHT - 4, "text-anchor": side ? "end" : "start" }, text.slice(0, 12)));
    const inner = add(svg, "svg", { x: LEFT, y: TOP, width, height });
    const [band, line, cursor] = ["band", "line", "cursor"].map((name) => add(inner, "path", { class: name }));
    return (points, here) => {
      const stretches = [[]], half = 0.35 / points.length;
      for (const each of points) {
        if (!Number.isFinite(each.mean + each.half)) stretches.push([]);
        else if (bars) stretches.push([-half, half].map((side) => ({ ...each, share: each.share + side })));
        else stretches.at(-1).push(each);
      }
      const edge = (stretch, side) => stretch.map((each) => `${x(each.share)} ${y(each.mean + side * each.half)}`);
      const path = (corners) => stretches.filter((stretch) => stretch.length).map((stretch) => `M${corners(stretch).join("L")}`).join("");
      band.setAttribute("d", path((stretch) => [...edge(stretch, 1), ...edge(stretch, -1).reverse()]));
      line.setAttribute("d", path((stretch) => edge(stretch, 0)));
      if (here !== undefined) cursor.setAttribute("d", `M${x(here)} 0v${height}`);
    };
  }

  function inputCard(input, number) {
    const card = add(document.getElementById("profiler-cards"), "div", { class: "card" }), { stops, options, position } = input;
    const bars = !!options || (!input.continuous && stops.length <= MOST_BARS), share = scale(stops, input.log, bars);
    const words = (value) => (options ? options[stops.indexOf(value)] : short(value, input.continuous ? digitsFor(value, (input.log ? value : stops.at(-1) - stops[0]) / 500) : 12));
    const nearest = (value) => stops.reduce((best, stop, at) => (Math.abs(stop - value) < Math.abs(stops[best] - value) ? at : best), 0);
    const head = add(card, "div", { class: "head" });
    add(head, "label", { for: `slider-${number}` }, titled(input));
    const box = options ? add(head, "span") : add(head, "input", { type: "number", step: "any", min: stops[0], max: stops.at(-1), "aria-label": `Value of ${input.name}` });
    const slider = add(card, "input", { id: `slider-${number}`, type: "range", min: 0, max: stops.length - 1 });
    slider.addEventListener("input", () => move(input, stops[slider.value]));
    box.addEventListener("change", () => {
      const typed = Math.min(Math.max(box.valueAsNumber, stops[0]), stops.at(-1));
      move(input, Number.isNaN(typed) ? point[position] : input.continuous ? typed : stops[nearest(typed)]);
    });
    const stride = bars ? 1 : Math.ceil((stops.length - 1) / (LINE_POINTS - 1));
    const along = stops.filter((_, at) => at % stride === 0 || at === stops.length - 1);
    const draws = numbers.map((output) => plot(card, output, `${output.name} against ${input.name}`, [stops[0], stops.at(-1)].map(words), bars));
    const exists = (found) => found[`present${position}`]?.[0] !== 0;
    return (now) => {
      slider.value = nearest(point[position]);
      slider.disabled = box.disabled = !exists(now);
      card.classList.toggle("absent", !exists(now));
      box[options ? "textContent" : "value"] = words(point[position]);
      slider.setAttribute("aria-valuetext", `${words(point[position])} ${input.unit}`.trim());
      const values = bars ? along : [...along, point[position]].sort((a, b) => a - b);
      const found = draws.length ? values.map((value) => predict(moved(input, value))) : [];
      numbers.forEach(({ key }, at) => draws[at](found.map((each, i) => (
        { share: share(values[i]), mean: each.allowed[0] && exists(each) ? each[key][0] : NaN, half: each[`${key}_band`][0] }
      )), share(point[position])));
    };
  }

  function curveCard(output) {
    const card = add(document.getElementById("profiler-cards"), "div", { class: "card" }), { labels, log, ordered, name } = output.axis;
    const share = scale(labels, log, !ordered), shares = labels.map(share);
    const ends = [labels[0], labels.at(-1)].map((label) => (ordered ? short(label) : String(label)));
    const draw = plot(card, output, `${output.name} against ${name}`, ends, !ordered);
    add(card, "div", { class: "name axis" }, name);
    return (now) => draw(shares.map((at, i) => ({ share: at, mean: now[output.key][i], half: now[`${output.key}_band`][i] })));
  }

  function reading(output) {
    const item = add(document.getElementById("profiler-readings"), "div");
    add(item, "dt", {}, titled(output));
    const cell = add(item, "dd"), value = add(cell, "strong"), interval = add(cell, "span", { class: "soft" });
    return (now) => {
      const [mean] = now[output.key], [half] = now[`${output.key}_band`];
      const [low, middle, high] = [mean - half, mean, mean + half].map((each) => inUnits(output, each));
      const digits = Math.min(6, digitsFor(middle, (high - low) / 2)), known = Number.isFinite(middle);
      value.textContent = known ? short(middle, digits) : "no value";
      interval.textContent = known ? ` ${short(low, digits)} to ${short(high, digits)}` : "";
    };
  }

  const parts = [...numbers.map(reading), ...curves.map(curveCard), ...data.inputs.map(inputCard)];

  function redraw() {
    const now = predict(point);
    waiting = false;
    document.getElementById("profiler-forbidden").hidden = now.allowed[0] !== 0;
    document.getElementById("profiler-failing").hidden = !(now.chance?.[0] < 0.5);
    for (const part of parts) part(now);
  }

  // Moves that come faster than the page can draw are drawn as one.
  function move(input, value) {
    point = moved(input, value);
    if (!waiting) setTimeout(redraw);
    waiting = true;
  }

  document.getElementById("profiler-reset").addEventListener("click", () => { point = [...data.start]; redraw(); });
  redraw();
})();
