// Appended to an exported page by export_test.cpp. It acts as a reader would, and replaces the page with
// what it saw, as JSON.
{
  const frames = () => [...document.querySelectorAll(".frame")];
  const frameNamed = (name) => frames().find((frame) => frame.textContent === name);
  const widths = () => Object.fromEntries(frames().map(
      (frame) => [frame.textContent, frame.offsetWidth / frames()[0].offsetWidth]));
  const press = (label) => [...document.querySelectorAll("button")].find((b) => b.textContent === label).click();
  const type = (text) => {
    const box = document.querySelector("#search");
    box.value = text;
    box.dispatchEvent(new Event("input"));
  };
  const seen = {start: widths()};

  for (const frame of frames()) frame.dispatchEvent(new MouseEvent("mousemove", {bubbles: true}));
  frameNamed("use_pool")?.click();
  seen.zoomed = widths();
  press("Reset zoom");
  seen.reset = widths();

  type("POOL");
  seen.matches = frames().filter((frame) => frame.matches(".match")).map((frame) => frame.textContent);
  seen.matched = document.querySelector("#matched").textContent;
  type("");

  for (const label of ["At end", "Allocated", "Lock wait", "At peak"]) {
    press(label);
    seen[label] = widths();
  }
  const background = () => getComputedStyle(document.body).backgroundColor;
  const before = background();
  document.querySelector("#theme").click();
  seen.themeChanged = background() !== before;

  const legend = () => document.querySelector("#legend").textContent;
  const plot = [...document.querySelectorAll("#chart canvas")].at(-1);
  const {left, right, top} = plot.getBoundingClientRect();
  const legends = [left + 80, right - 8].map((clientX) => {
    plot.dispatchEvent(new MouseEvent("mousemove", {bubbles: true, clientX, clientY: top + 50}));
    return legend();
  });
  seen.legendFollowsMouse = legends[0] !== legends[1];
  seen.sections = Object.fromEntries([...document.querySelectorAll("header, section")].map(
      (section) => [section.id || "header", section.textContent]));
  seen.injected = document.querySelectorAll("img, svg, u").length;
  seen.requests = performance.getEntriesByType("resource").length;
  const text = JSON.stringify(seen).replace(/[<>&\u00a0]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
  document.documentElement.textContent = `\n${text}\n`;
}
