// Memory over time. RSS with its parts, and the heap, each have points of their own.

const RSS_PARTS = [
  ["live", "Live"], ["slop", "Slop"], ["retained", "Freed but kept"], ["mapped", "Own mappings"],
  ["stack", "Stacks"], ["file", "Code and files"], ["profiler", "Profiler"], ["other", "Other"],
];

class MemoryChart {
  constructor(rssPoints, heapPoints) {
    this.points = [...rssPoints, ...heapPoints].sort((a, b) => a.seconds - b.seconds);
    this.series = [rssPoints, heapPoints];
    this.parts = RSS_PARTS.filter(([key]) => rssPoints.some((point) => point[`${key}_bytes`]));
    this.showHeap = heapPoints.length > 0;
    const highest = (key) => this.points.reduce((best, point) => (point[key] > (best[key] ?? 0) ? point : best));
    this.peaks = {rss: highest("rss"), heap: highest("heap")};
    this.draw();
  }

  // Dygraphs can stack all series or none, and the heap's line must stay out of the stack.
  rows() {
    return this.points.map((point) => {
      let top = 0;
      const stacked = this.parts.map(([key]) =>
          "rss" in point ? Math.min((top += Math.max(point[`${key}_bytes`], 0)), point.rss) : null);
      return [point.seconds, ...stacked, point.heap ?? null];
    });
  }

  draw() {
    const dateWindow = this.graph?.xAxisRange();
    this.graph?.destroy();
    const top = Math.max(this.peaks.rss.rss ?? 0, (this.showHeap && this.peaks.heap.heap) || 0, 1);
    this.graph = new Dygraph(byId("chart"), this.rows(), {
      labels: ["seconds", ...this.parts.map(([key]) => key), "heap"],
      colors: [...this.parts.map(([key]) => themeColour(key)), themeColour("text")],
      visibility: [...this.parts.map(() => true), this.showHeap],
      series: {heap: {fillGraph: false, strokeWidth: 1.25, strokePattern: [4, 3]}},
      plotter: [Dygraph.Plotters.fillPlotter, Dygraph.Plotters.linePlotter, (event) => this.markPeaks(event)],
      fillGraph: true, fillAlpha: 1, strokeWidth: 0, connectSeparatedPoints: true,
      legend: "never", highlightCircleSize: 2.5, dateWindow, valueRange: [0, 1.2 * top],
      gridLineColor: themeColour("line"), gridLineWidth: 1, axisLineColor: themeColour("line"),
      axes: {
        x: {drawGrid: false, pixelsPerLabel: 80, axisLabelFormatter: (seconds) => secondsText(seconds, 6)},
        y: {labelsKMG2: true, axisLabelWidth: 62, axisLabelFormatter: (bytes) => bytesText(bytes).replace(".0", "")},
      },
      highlightCallback: (event, seconds, points, row) => this.showLegend(this.points[row]),
      unhighlightCallback: () => this.showLegend(this.peaks.rss),
    });
    this.showLegend(this.peaks.rss);
  }

  markPeaks({drawingContext: canvas, plotArea: area, dygraph: graph, seriesIndex}) {
    if (seriesIndex !== 0) return;
    const marks = [["rss", "Highest RSS sample"], ["heap", "Peak heap"]].filter(
        ([key]) => this.peaks[key][key] && (key === "rss" || this.showHeap));
    canvas.save();
    canvas.font = `600 11.5px ${getComputedStyle(document.body).fontFamily}`;
    canvas.fillStyle = themeColour("text");
    marks.forEach(([key, title], line) => {
      const [x, y] = graph.toDomCoords(this.peaks[key].seconds, this.peaks[key][key]);
      if (x < area.x - 1 || x > area.x + area.w + 1) return;
      const leftward = x > area.x + area.w / 2;
      const top = area.y + 14 * line;
      canvas.fillRect(Math.round(x) - (leftward ? 1 : 0), top, 1, y - top);
      canvas.textAlign = leftward ? "right" : "left";
      canvas.fillText(`${title} ${bytesText(this.peaks[key][key])}`, x + (leftward ? -6 : 6), top + 10);
    });
    canvas.restore();
  }

  showLegend({seconds}) {
    const distance = (point) => Math.abs(point.seconds - seconds);
    const nearest = (points) => points.reduce((best, point) => (distance(best) <= distance(point) ? best : point), {});
    const [rss, {heap: heapBytes}] = this.series.map(nearest);
    const amount = (bytes) => element("b", {}, Number.isFinite(bytes) ? bytesText(bytes) : "-");
    const parts = this.parts.map(([key, title]) =>
        element("div", {}, element("i", {style: `background:var(--${key})`}), title, amount(rss[`${key}_bytes`])));
    const heap = element("button", {type: "button", ariaPressed: this.showHeap, title: "Show or hide this line"},
        element("i", {className: "line", style: "background:var(--text)"}), "Heap requested", amount(heapBytes));
    heap.onclick = () => {
      this.showHeap = !this.showHeap;
      this.draw();
    };
    const title = element("p", {}, `RSS at ${secondsText(rss.seconds ?? seconds)}`, amount(rss.rss));
    byId("legend").replaceChildren(title, ...parts.reverse(), heap);
  }
}
