const axis = {
  automargin: true,
  gridcolor: "#edf0f5",
  zeroline: false,
  ticks: "",
  ticklabelstandoff: 5,
  title: { standoff: 10, font: { size: 13 } },
};
const template = {
  data: { scatter: [{ line: { width: 2.25 } }] },
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#5b6779" },
    margin: { l: 8, r: 20, t: 36, b: 8 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hoverlabel: { bgcolor: "white", bordercolor: "#cfd6e1", font: { color: "#182230" } },
    xaxis: axis,
    yaxis: axis,
  },
};
// The buttons are listed, because plotly's own set has one that uploads the chart.
const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };

const figures = JSON.parse(document.getElementById("figures").textContent);
const drawn = Object.entries(figures).map(([key, { data, layout: { height = 340, ...layout } }]) => {
  const chart = document.querySelector(`#${key} .chart`);
  chart.style.height = `${height}px`;
  return Plotly.newPlot(chart, data, { template, ...layout }, config);
});
Promise.all(drawn).then(() => document.body.classList.add("drawn"));
