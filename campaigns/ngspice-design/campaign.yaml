# The quickest low-pass filter that hardly overshoots and still rejects hum at 5 kHz, in ngspice.
# After `doe run`, `doe answer` names it.
inputs:
  resistance: {low: 3000, high: 30000, scale: log, unit: ohm}
  feedback: {low: 10, high: 60, scale: log, unit: nF}
  ground: {low: 3, high: 10, scale: log, unit: nF}
outputs:
  delay: {scale: log, unit: s}   # until a step of 1 V reaches 0.9 V
  peak: {unit: V}
  gain: {unit: dB}
goal:
  minimize: [delay]
  subject_to: ["peak <= 1.08", "gain <= -30"]
stop: {error: 0.01}
budget: 50
simulator:
  command: [ngspice, -b, filter.cir]
  templates: [filter.cir]
  read:
    delay: 'delay\s*=\s*(\S+)'
    peak: 'peak\s*=\s*(\S+)'
    gain: 'gain\s*=\s*(\S+)'
  timeout: 60
cluster: {workers: 2}
