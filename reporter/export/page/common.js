// Names come from the recorded program, so they only ever enter the page as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit === 0 ? 0 : 1)} ${units[unit]}`;
}

function secondsText(seconds, digits = 3) {
  const [scale, unit] = seconds >= 1 || seconds === 0 ? [1, "s"] : [1e3, "ms"];
  return Number((seconds * scale).toPrecision(digits)) + unit;
}

const percentText = (ratio) => `${(100 * ratio).toFixed(1)}%`;
