"use strict";
// The flame graph, drawn by d3-flame-graph from the stacks that charts.py wrote.
{
  const data = chartData.flame;
  const host = byId("flame");
  const search = byId("flame-search");
  const kinds = ["user", "library", "native"];
  const frames = data.frames.map(([name, file, line, kind]) => {
    const place = data.texts[file] + (line ? `:${line}` : "");
    const short = place.split("/").slice(kinds[kind] === "library" ? -2 : -1).join("/");
    const title = [data.texts[name], place].filter(Boolean).join("  ");
    return { name: [data.texts[name], short].filter(Boolean).join("  "), title, kind: kinds[kind] };
  });
  const elsewhere = { name: "(none of your code)", title: "(none of your code)", kind: "library" };
  let chart, root, selected;
  let zoom = []; // the frames down to the box that was last zoomed to, which outlive a new drawing

  const measure = () => document.querySelector("input[name=measure]:checked");

  // The frames from a node up to the outermost caller, in the order in which they are drawn.
  function stackOf(node) {
    let stack = [];
    for (; node >= 0; node = data.nodes[2 * node]) stack.push(frames[data.nodes[2 * node + 1]]);
    if (byId("flame-mine").checked) stack = stack.filter((frame) => frame.kind === "user");
    if (!stack.length) return [elsewhere];
    return byId("flame-reverse").checked ? stack : stack.reverse();
  }

  function buildTree() {
    const branch = (frame) => ({ ...frame, frame, value: 0, children: [], byFrame: new Map() });
    const top = branch({ name: measure().title, title: measure().title, kind: "library" });
    const column = Number(measure().value) + 1;
    for (const site of data.scopes[Number(byId("flame-scope")?.value ?? 0)]) {
      if (site[column] <= 0) continue;
      let node = top;
      node.value += site[column];
      for (const frame of stackOf(site[0])) {
        if (!node.byFrame.has(frame)) {
          node.byFrame.set(frame, branch(frame));
          node.children.push(node.byFrame.get(frame));
        }
        node = node.byFrame.get(frame);
        node.value += site[column];
      }
    }
    top.name += `: ${size(top.value)}`;
    return top;
  }

  const describe = (node) => `${size(node.data.value)} (${percent(node.data.value, root.data.value)})  ${node.data.title}`;

  function select(node, reveal) {
    selected = node;
    byId("flame-detail").textContent = describe(node);
    const boxes = d3.select(host).selectAll("g.frame").classed("selected", (other) => other === node);
    if (reveal) boxes.filter((other) => other === node).node()?.scrollIntoView({ block: "nearest" });
  }

  function find() {
    const wanted = search.value.trim().toLowerCase();
    const outermost = [];
    root.eachBefore((node) => {
      node.found = Boolean(wanted && node.parent && node.data.title.toLowerCase().includes(wanted));
      node.covered = Boolean(node.parent && (node.parent.found || node.parent.covered));
      if (node.found && !node.covered) outermost.push(node);
    });
    const bytes = d3.sum(outermost, (node) => node.data.value);
    const found = bytes ? `${size(bytes)} (${percent(bytes, root.data.value)})` : "nothing found";
    byId("flame-found").textContent = wanted ? found : "";
    chart.update();
    return d3.greatest(outermost, (node) => node.data.value);
  }

  function onZoom(node) {
    zoom = node.ancestors().reverse().slice(1).map((above) => above.data.frame);
    byId("flame-reset").disabled = node === root;
    if (node === root) host.scrollTop = 0;
    select(node);
  }

  // Zooms as far along the same frames as this graph has them. Another measure may have them all again.
  function zoomAgain() {
    const wanted = zoom;
    let node = root;
    for (const frame of wanted) node = node.children?.find((child) => child.data.frame === frame) ?? node;
    if (node === root) onZoom(root);
    else chart.zoomTo(node);
    zoom = wanted;
  }

  function draw() {
    const scrolled = host.scrollTop;
    chart?.destroy();
    chart = flamegraph
      .default()
      .width(host.clientWidth)
      .cellHeight(22)
      .inverted(true)
      .minFrameSize(1)
      .transitionDuration(0)
      .resetHeightOnZoom(true)
      .sort((a, b) => b.data.value - a.data.value)
      .setLabelHandler((node) => (root ? describe(node) : ""))
      .setColorMapper((node) => `var(--${node.found ? "match" : node.data.kind})`)
      .onHover((node) => (byId("flame-detail").textContent = describe(node)))
      .onClick(onZoom);
    root = undefined;
    root = d3.select(host).datum(buildTree()).call(chart).datum();
    find();
    zoomAgain();
    host.scrollTop = scrolled;
  }

  function neighbour(step) {
    const row = d3.select(host).selectAll("g.frame").data().filter((node) => node.depth === selected.depth);
    row.sort((a, b) => a.x0 - b.x0);
    return row[row.indexOf(selected) + step];
  }

  const moves = {
    ArrowUp: () => selected.parent,
    ArrowDown: () => selected.children?.find((child) => (child.x1 - child.x0) * host.clientWidth > 1),
    ArrowLeft: () => neighbour(-1),
    ArrowRight: () => neighbour(1),
    Enter: () => chart.zoomTo(selected),
    Escape: () => chart.resetZoom(),
  };

  host.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    select(moves[event.key]() ?? selected, true);
  });
  host.addEventListener("mouseleave", () => select(selected));
  search.addEventListener("input", find);
  search.addEventListener("keydown", (event) => {
    const largest = event.key === "Enter" && find();
    if (!largest) return;
    chart.zoomTo(largest);
    host.focus();
    select(largest, true);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.type === "search") return;
    event.preventDefault();
    search.focus();
  });
  byId("flame-reset").addEventListener("click", () => {
    chart.resetZoom();
    host.focus();
  });
  byId("flame-reverse").addEventListener("change", () => (zoom = []));
  for (const control of search.parentElement.querySelectorAll("select, input:not([type=search])")) {
    control.addEventListener("change", draw);
  }

  // A program that has freed everything still has a peak to show.
  const hasBytes = (choice) => data.scopes[0].some((site) => site[Number(choice.value) + 1] > 0);
  [...document.querySelectorAll("input[name=measure]")].find(hasBytes)?.click();
  keepDrawn(host, draw);
}
