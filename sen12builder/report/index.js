// The first page's map and table of sites. The filter lives in the address, so that it outlasts a visit to a site.
"use strict";

const FIRST_ROWS = 15;
const LEAST_MAP_DEGREES = 40;
const SVG = "http://www.w3.org/2000/svg";
const byId = (id) => document.getElementById(id);

const sites = JSON.parse(byId("rows").textContent).map((row) => {
  const [id, name, split, , , , , lon, lat, hasPage, otherNames] = row;
  const words = [id, name, split, otherNames].join(" ").toLowerCase();
  return {id, name, split, lon, lat, hasPage, words, cells: row.slice(0, 9)};
});
let rowLimit = FIRST_ROWS;

function addressOf(site) {
  return site.hasPage ? `sites/${site.id}.html` : `#${new URLSearchParams({filter: site.id})}`;
}

function extent(values) {
  return values.reduce(([least, most], value) => [Math.min(least, value), Math.max(most, value)], [180, -180]);
}

// Returns the width of the view in degrees.
function frameMap() {
  const [west, east] = extent(sites.map((site) => site.lon));
  const [south, north] = extent(sites.map((site) => site.lat));
  const width = Math.min(360, Math.max(LEAST_MAP_DEGREES, 1.3 * (east - west), 2.6 * (north - south)));
  const left = Math.min(Math.max((west + east - width) / 2, -180), 180 - width);
  const top = Math.min(Math.max(-(south + north) / 2 - width / 4, -90), 90 - width / 2);
  byId("map").setAttribute("viewBox", `${left} ${top} ${width} ${width / 2}`);
  return width;
}

function drawDots() {
  const radius = frameMap() * Math.max(0.0015, Math.min(0.012, 0.12 / Math.sqrt(sites.length)));
  for (const site of sites) {
    const link = document.createElementNS(SVG, "a");
    const dot = link.appendChild(document.createElementNS(SVG, "circle"));
    const title = link.appendChild(document.createElementNS(SVG, "title"));
    title.textContent = `${site.name || site.id} (${site.split})`;
    link.setAttribute("href", addressOf(site));
    // The table has the same links for the keyboard.
    link.setAttribute("tabindex", -1);
    for (const [name, value] of Object.entries({cx: site.lon, cy: -site.lat, r: radius, class: site.split})) {
      dot.setAttribute(name, value);
    }
    site.dot = byId("dots").appendChild(link);
  }
}

function addRow(body, site) {
  const row = body.insertRow();
  for (const value of site.cells) row.insertCell().textContent = value;
  if (site.hasPage) {
    row.cells[0].replaceChildren(Object.assign(document.createElement("a"), {href: addressOf(site), textContent: site.id}));
  }
}

function showSites() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const chosen = sites.filter((site) => site.words.includes(wanted));
  const body = byId("sites").tBodies[0];
  body.replaceChildren();
  for (const site of chosen.slice(0, rowLimit)) addRow(body, site);
  for (const site of sites) site.dot.classList.toggle("filtered", !site.words.includes(wanted));
  byId("shown").textContent = `${body.rows.length} of ${chosen.length.toLocaleString("en")}`;
  byId("more").hidden = chosen.length <= rowLimit;
}

function readAddress() {
  byId("filter").value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  showSites();
}

byId("filter").addEventListener("input", () => {
  history.replaceState(null, "", `#${new URLSearchParams({filter: byId("filter").value})}`);
  rowLimit = FIRST_ROWS;
  showSites();
});
byId("more").addEventListener("click", () => {
  rowLimit *= 4;
  showSites();
});
addEventListener("pageshow", readAddress);
addEventListener("hashchange", () => {
  readAddress();
  byId("site-list").scrollIntoView();
});
for (const button of document.querySelectorAll(".to-copy button")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    // A page from disk may not use the newer interface.
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  });
}

byId("undrawn").hidden = sites.every((site) => site.hasPage);
drawDots();
readAddress();
