# A low-pass filter's step response in ngspice. Each run gives a whole curve, on the time steps that
# ngspice chose, and the overshoot is a formula of it.
inputs:
  resistance: {low: 3000, high: 15000, scale: log}   # ohm
  feedback: {low: 10, high: 100, scale: log}         # nF
  step: [0.5, 5]                                     # V
outputs:
  voltage: {unit: V, axes: {time: {low: 0, high: 0.003, count: 200}}}
  overshoot: {formula: "max(voltage) / step - 1"}
simulator:
  command: [ngspice, -b, filter.cir]
  templates: [filter.cir]
  read:
    voltage: {file: response.txt, column: v(out)}
  timeout: 60
budget: 30
cluster: {workers: 2}
