// Numbers as text. A value may also be "nan", "inf" or "-inf", since JSON has no such numbers.

const NONFINITE_NAMES = { nan: "NaN", inf: "Inf", "-inf": "-Inf" };

function isNonfinite(value) {
  return typeof value === "string";
}

function formatNumber(value, digits = 4) {
  if (value === null || value === undefined) return "";
  if (isNonfinite(value)) return NONFINITE_NAMES[value];
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size !== 0 && (size < 1e-3 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}

function formatCount(count) {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function formatShare(share) {
  return typeof share === "number" && share >= 1e-3 ? `${formatNumber(100 * share, 3)}%` : formatNumber(share, 2);
}

function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${formatNumber(bytes / 1024 ** power, power === 0 ? 4 : 3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function formatSeconds(seconds) {
  if (seconds >= 1 || seconds === 0) return `${formatNumber(seconds)} s`;
  return seconds >= 1e-3 ? `${formatNumber(seconds * 1e3, 3)} ms` : `${formatNumber(seconds * 1e6, 3)} µs`;
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

// Math.max(...numbers) overflows the stack on a long list.
function highest(numbers, floor = -Infinity) {
  return numbers.reduce((most, number) => Math.max(most, number), floor);
}

function lowest(numbers) {
  return numbers.reduce((least, number) => Math.min(least, number), Infinity);
}
