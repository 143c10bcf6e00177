"use strict";
// Memory over time, drawn by uPlot.
{
  const data = chartData.timeline;
  const host = byId("timeline");
  const lines = [
    { values: data.rss, label: "RSS", colour: "rss", filled: true },
    { values: data.live, label: "Live", colour: "live" },
    { values: differs(data.used, data.rss) && data.used, label: "Counts against the limit", colour: "used" },
    { values: data.limit, label: "Limit", colour: "danger", dash: [6, 4] },
  ].filter((line) => line.values && line.values.some(Boolean));
  const last = data.seconds.at(-1);
  let chart;

  function differs(a, b) {
    return a && a.some((value, i) => Math.abs(value - b[i]) > 0.1 * b[i] && value > 0);
  }

  function duration(seconds) {
    if (last > 3 * 3600) return `${Number((seconds / 3600).toFixed(2))} h`;
    return last > 600 ? `${Number((seconds / 60).toFixed(1))} min` : `${Number(seconds.toFixed(3))} s`;
  }

  const moment = (seconds) => duration(Number(seconds.toFixed(last < 2 ? 2 : last < 20 ? 1 : 0)));

  // A tick on the time axis for each collection, taller for an older generation; and a numbered line for each mark.
  function drawMarks({ ctx, bbox, valToPos }) {
    const pixel = devicePixelRatio;
    const inside = (x) => x >= bbox.left - 1 && x <= bbox.left + bbox.width + 1;
    ctx.save();
    ctx.fillStyle = colour("collection");
    for (const [seconds, generation] of data.collections) {
      const x = valToPos(seconds, "x", true);
      const height = (4 + 4 * Math.min(generation, 2)) * pixel;
      if (inside(x)) ctx.fillRect(x, bbox.top + bbox.height - height, pixel, height);
    }
    ctx.font = `600 ${12 * pixel}px system-ui, sans-serif`;
    ctx.textAlign = "center";
    ctx.textBaseline = "top";
    let room = Infinity; // numbers that would overlap move to the left
    for (const [index, mark] of [...data.marks.entries()].reverse()) {
      const x = valToPos(Math.min(Math.max(mark.seconds, data.seconds[0]), last), "x", true);
      if (!inside(x)) continue;
      ctx.fillStyle = colour(mark.fatal ? "danger" : "muted");
      ctx.fillRect(x - pixel / 2, bbox.top - 3 * pixel, pixel, bbox.height + 3 * pixel);
      room = Math.min(x, room - ctx.measureText(`${index + 1} `).width - 2 * pixel);
      ctx.fillText(index + 1, room, bbox.top - 17 * pixel);
    }
    ctx.restore();
  }

  function draw() {
    const axis = { stroke: colour("muted"), grid: { stroke: colour("rule"), width: 1 }, ticks: { show: false } };
    const steps = [...Array(50).keys()].map((power) => 2 ** power);
    const unit = last > 3 * 3600 ? 3600 : last > 600 ? 60 : 1;
    const times = [0.001, 0.01, 0.1, 1, 10, 100, 1000].flatMap((n) => [n, 2 * n, 5 * n]).map((n) => n * unit);
    const options = {
      width: host.clientWidth,
      height: 220,
      padding: [20, 14, 0, 0],
      scales: { x: { time: false }, y: { range: (_, low, high) => [0, high * 1.05] } },
      axes: [
        { ...axis, size: 28, space: 70, incrs: times, values: (_, ticks) => ticks.map(duration) },
        { ...axis, size: 64, incrs: steps, values: (_, ticks) => ticks.map(size) },
      ],
      series: [
        { label: "At", value: (_, seconds) => moment(seconds ?? last) },
        ...lines.map((line) => ({
          label: line.label,
          stroke: colour(line.colour),
          fill: line.filled ? `${colour(line.colour)}22` : undefined,
          dash: line.dash,
          width: 2,
          points: { show: false },
          value: (_, bytes) => size(bytes ?? line.values.at(-1)),
        })),
      ],
      cursor: { y: false },
      hooks: { draw: [drawMarks] },
    };
    const { min, max } = chart?.scales.x ?? {};
    chart?.destroy();
    chart = new uPlot(options, [data.seconds, ...lines.map((line) => line.values)], host);
    if (max > min) chart.setScale("x", { min, max });
  }

  host.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const count = data.seconds.length;
    const next = (chart.cursor.idx ?? count - 1) + step * Math.ceil(count / 50);
    chart.setCursor({ left: chart.valToPos(data.seconds[Math.max(0, Math.min(count - 1, next))], "x"), top: 0 });
  });

  keepDrawn(host, draw);
}
