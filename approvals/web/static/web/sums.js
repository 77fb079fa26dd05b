// The sum of a group's ticked rows, written like the sum of all. Whole numbers keep it exact.

import "./ticks.js"; // which sets the ticks first

function showSums() {
  const rows = document.querySelectorAll("[data-row]:has([data-operation]:checked)");
  const ticked = new Set([...rows].map((row) => row.dataset.row));
  for (const element of document.querySelectorAll("[data-sum]")) {
    const amounts = element.dataset.sum.split(" ").map((pair) => pair.split(":"));
    const sum = amounts.reduce((total, [row, amount]) => (ticked.has(row) ? total + BigInt(amount) : total), 0n);
    const decimals = Number(element.dataset.decimals);
    const [size, unit] = [sum < 0n ? -sum : sum, 10n ** BigInt(decimals)];
    const fraction = decimals ? `.${String(size % unit).padStart(decimals, "0")}` : "";
    const written = element.dataset.like.replace(/^-/, "").replace(/\d[\d,.]*/, (size / unit).toLocaleString("en-US") + fraction);
    element.textContent = (sum < 0n ? "-" : "") + written;
  }
}

document.addEventListener("change", showSums);
addEventListener("pageshow", showSums);
showSums();
