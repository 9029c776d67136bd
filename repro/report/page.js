"use strict";
// Text from the study only ever enters the page as a text node.
const runs = JSON.parse(document.getElementById("lineages").textContent);
const [picker, chart, panel] = ["run", "chart", "candidate"].map((id) => document.getElementById(id));
const percent = (score) => `${(100 * score).toFixed(1)}%`;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function summary(node) {
  const facts = [node.seed && "seed harness", node.chosen && "the run's choice"];
  if (node.test !== null) facts.push(`test ${percent(node.test)}`);
  if (node.score === null) facts.push("not scored");
  else {
    facts.push(`search ${percent(node.score)} on ${node.whole ? "all" : "only"} ${node.scored} examples`);
    facts.push(node.cost === null ? "cost unknown" : `${Math.round(node.cost)} tokens an example`);
  }
  if (node.leaks) facts.push(`holds ${node.leaks} of the search examples`);
  return facts.filter(Boolean).join("; ");
}

function part(title, texts, otherwise) {
  add(panel, "h4", {}, title);
  const blocks = texts.filter(Boolean).map((text) => add(panel, "pre", {}, text));
  if (!blocks.length) add(panel, "p", { class: "quiet" }, otherwise);
  return blocks;
}

function showCandidate(run, index) {
  const node = run.nodes[index];
  chart.querySelectorAll(".node").forEach((mark, other) => mark.classList.toggle("open", other === index));
  panel.replaceChildren();
  add(panel, "h3", {}, node.name);
  add(panel, "p", {}, summary(node));
  if (node.error) part("Why it failed the interface check", [node.error]);
  const against = node.parents.length ? "its parent" : "the best before it";
  const title = node.base === null ? "Source" : `Diff from ${against}, ${run.nodes[node.base].name}`;
  const [code] = part(title, [node.code], "The source is not in the study's folder.");
  if (code && node.base !== null) {
    code.replaceChildren();
    for (const line of node.code.split("\n")) {
      add(code, "div", { class: { "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "" }, line);
    }
  }
  if (!node.seed) part("The proposer's reasoning", [node.reasoning], "None is in the study's folder.");
  const shown = node.traces.length ? ` (${node.traces.length} of ${node.missed})` : "";
  part(`Failing traces${shown}`, node.traces, node.missed === 0 ? "None." : "None is in the study's folder.");
}

function drawChart(run) {
  const scores = run.nodes.map((node) => node.score).filter((score) => score !== null);
  const low = Math.min(Math.floor(10 * Math.min(...scores, 1)), 9);
  const high = Math.max(Math.ceil(10 * Math.max(...scores, 0)), low + 1);
  const x = (index) => 90 + (890 * index) / Math.max(run.nodes.length - 1, 1);
  const y = (score) => (score === null ? 265 : 235 - (220 * (10 * score - low)) / (high - low));
  const at = (index) => [x(index), y(run.nodes[index].score)];
  const levels = Array.from({ length: high - low + 1 }, (_, step) => (low + step) / 10);
  chart.replaceChildren();
  for (const score of scores.length < run.nodes.length ? [...levels, null] : levels) {
    add(chart, "line", { class: "grid", x1: 75, x2: 995, y1: y(score), y2: y(score) });
    const label = score === null ? "not scored" : `${Math.round(100 * score)}%`;
    add(chart, "text", { x: 68, y: y(score) + 4, "text-anchor": "end" }, label);
  }
  add(chart, "text", { x: 535, y: 294, "text-anchor": "middle" }, "Search score of each candidate, in order");
  run.nodes.forEach((node, index) => {
    for (const parent of node.parents.length || node.base === null ? node.parents : [node.base]) {
      const [[x1, y1], [x2, y2]] = [at(parent), at(index)];
      add(chart, "line", { class: node.parents.length ? "edge" : "edge guessed", x1, y1, x2, y2 });
    }
  });
  run.nodes.forEach((node, index) => {
    const [left, top] = at(index).map((centre) => centre - 6);
    const kinds = ["node", node.chosen && "chosen", node.leaks && "leaks", !node.whole && "partial"];
    const shape = { x: left, y: top, width: 12, height: 12, rx: node.seed ? 0 : 6 };
    const mark = add(chart, "rect", { ...shape, class: kinds.filter(Boolean).join(" "), tabindex: 0, role: "button" });
    add(mark, "title", {}, `${node.name}: ${summary(node)}`);
    mark.addEventListener("click", () => showCandidate(run, index));
    mark.addEventListener("keydown", (event) => event.key === "Enter" && showCandidate(run, index));
  });
}

function showRun() {
  const run = runs[picker.value];
  const rejected = document.getElementById("rejected");
  document.getElementById("status").textContent = run.status;
  drawChart(run);
  panel.replaceChildren();
  if (run.nodes.length) showCandidate(run, Math.max(run.nodes.findIndex((node) => node.chosen), 0));
  rejected.replaceChildren();
  if (run.rejected) {
    add(rejected, "h3", {}, `This run's rejected proposals (${run.reasons.length} of ${run.rejected})`);
    add(rejected, "pre", {}, run.reasons.join("\n"));
  }
}

runs.forEach((run, index) => add(picker, "option", { value: index }, run.title));
picker.addEventListener("change", showRun);
showRun();
