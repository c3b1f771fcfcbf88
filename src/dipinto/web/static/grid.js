// A grid of crops: arrow keys move the focus, and review actions update a tile without a reload.

import { $, appendWarning, isShortcut, navigateTo, postRequest, showToast } from "./site.js";

const nextPageLink = $("[rel=next]");
const nextPageStart = nextPageLink && Number(new URL(nextPageLink.href).searchParams.get("start"));

async function sendReviewAction(tile, action) {
  if (tile.ariaBusy || tile.classList.contains(`${action}ed`)) return;
  const detection = JSON.parse(tile.dataset.detection);
  tile.ariaBusy = true;
  const response = await postRequest("/verdict", { action, ...detection });
  tile.ariaBusy = null;
  if (response.isConflict) navigateTo(null, response.error);
  if (response.error) return;
  tile.dataset.detection = JSON.stringify({ ...detection, version: [...detection.version, response.step] });
  tile.classList.toggle("accepted", action === "accept");
  tile.classList.toggle("rejected", action === "reject");
  showToast(appendWarning(`${action === "accept" ? "Accepted" : "Rejected"} ${detection.label}.`, response));
  if (nextPageLink) {
    // The server drops rejected detections from the list, which lowers the next page's offset.
    const url = new URL(nextPageLink.href);
    url.searchParams.set("start", nextPageStart - document.querySelectorAll(".rejected").length);
    nextPageLink.href = url;
  }
}

for (const button of document.querySelectorAll("[data-detection] [data-action]")) {
  button.addEventListener("click", () => sendReviewAction(button.closest(".tile"), button.dataset.action));
}

document.addEventListener("keydown", (event) => {
  const tiles = [...document.querySelectorAll(".tile")];
  if (!isShortcut(event) || !tiles.length) return;
  const tile = event.target.closest(".tile"), tileIndex = tiles.indexOf(tile);
  const columnCount = tiles.filter((other) => other.offsetTop === tiles[0].offsetTop).length;
  const action = { a: "accept", r: "reject" }[event.key.toLowerCase()];
  let step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount }[event.key];
  if (action && tile && !event.repeat) {
    $(`[data-action=${action}]`, tile)?.click();
    if (tile.dataset.detection) step = 1;
  }
  const targetTile = step && tiles[tileIndex < 0 ? 0 : tileIndex + step];
  if (targetTile) {
    event.preventDefault();
    $("a", targetTile).focus();
  }
});

// Autocomplete the filter value with the selected catalogue column's most frequent values.
async function loadSuggestions() {
  const response = await fetch(`/values?${new URLSearchParams({ column: $("[name=column]").value })}`);
  const values = response.ok ? await response.json() : [];
  $("#values").replaceChildren(...values.map((value) => new Option(value, value)));
}
$("[name=value]")?.addEventListener("focus", loadSuggestions);
