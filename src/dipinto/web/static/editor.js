// The box editor: select, move, resize, draw and relabel boxes, then send a review action.

import {
  clampCorners, computeArea, computeCenter, containsPoint, createBox, describeAction, hasCorners,
  isDraft, isEdited, isNested, isSameBox, isUnsaved, mergeBoxes, moveEdges,
} from "./boxes.js";
import {
  $, appendWarning, isShortcut, navigateTo, postAndNavigate, postRequest, showToast, startCooldown,
  unsavedWork, waitForCooldown,
} from "./site.js";
import { createViewport } from "./viewport.js";

const data = JSON.parse($("#editor").dataset.editor);
const viewport = createViewport(data);
const HANDLE_EDGES = ["01", "1", "12", "2", "23", "3", "03", "0"]; // the xyxy indices that each handle moves
const MIN_DISPLAY_SIDE = 80; // CSS pixels
const labelInput = $("#label"), poseInput = $("#pose"); // null for an uploaded image
const nextItemUrl = data.queue && `/review?${new URLSearchParams(data.queue)}`;

let boxes = data.boxes.map(createBox), version = data.version;
let selectedBox = boxes[data.selectedIndex];
let queuedBox = data.queue ? selectedBox : undefined; // the box that the review queue asks about
let isReady = false; // false until the image is visible, and during a request
let searchedBox; // a draft that a search takes over

const isVisible = (box) => !box.isLowScore || $("#show-low-scores").checked || [selectedBox, queuedBox].includes(box) || isEdited(box);
const focusViewport = () => $("#viewport").focus({ preventScroll: true });
const initialBox = selectedBox; // as a draft it is a search result, and not the user's work
const hasUserWork = (box) => box !== searchedBox && (box === initialBox ? isEdited(box) : isUnsaved(box));
unsavedWork.exists = () => !data.upload && boxes.some(hasUserWork);

function createElement(tagName, className, ...children) {
  const element = Object.assign(document.createElement(tagName), { className });
  element.append(...children);
  return element;
}

function setOutlinePosition(outline, [x0, y0, x1, y1]) {
  const xywh = [x0, y0, x1 - x0, y1 - y0];
  const [left, top, width, height] = xywh.map((value, edge) => `${(100 * value) / data.size[edge % 2]}%`);
  Object.assign(outline.style, { left, top, width, height });
  outline.classList.toggle("label-inside", y0 < 20 * viewport.getPixelSize());
}

// Select `newSelection`, which may be undefined, and redraw. Every box keeps its unsaved changes.
function selectBox(newSelection) {
  selectedBox = newSelection;
  if (labelInput) [labelInput.value, poseInput.value] = [selectedBox?.edit.label ?? "", selectedBox?.edit.pose ?? ""];
  const outlines = [], listItems = [];
  for (const box of boxes.filter(isVisible)) {
    const labelTag = createElement("span", "", box.edit.label);
    const outline = createElement("div", `box ${box.origin}${box.isLowScore ? " low-score" : ""}`, labelTag);
    const statusText = isUnsaved(box) ? "not saved" : box.origin === "person" ? "✓ checked" : box.score.toFixed(2);
    const details = [createElement("i", "", box.edit.pose), createElement("span", "score", statusText)];
    const button = createElement("button", "", box.edit.label || "new box", ...details);
    button.ariaPressed = box === selectedBox;
    button.onclick = labelTag.onclick = () => {
      selectBox(box);
      focusViewport();
    };
    if (box === selectedBox) {
      outline.classList.add("selected");
      for (const edges of HANDLE_EDGES) outline.appendChild(createElement("i", "")).dataset.edges = edges;
    }
    setOutlinePosition(outline, box.edit.xyxy);
    outlines.push(outline);
    listItems.push(createElement("li", "", button));
  }
  viewport.canvas.replaceChildren($("img", viewport.canvas), ...outlines);
  $("#boxes").replaceChildren(...(listItems.length ? listItems : [createElement("li", "muted", "None yet. Drag on the picture to draw one.")]));
  updateControls();
}

function updateControls() {
  for (const input of document.querySelectorAll("#verdict input")) input.disabled = !selectedBox;
  for (const button of document.querySelectorAll("#verdict button")) button.disabled = !selectedBox || !isReady;
  if (data.queue) {
    const label = selectedBox?.edit.label;
    $("h1").textContent = selectedBox ? (label ? `Is this ${label}?` : "What is this?") : "This box has changed";
    if (!queuedBox) [$("#skip").href, $("#skip span").textContent] = [nextItemUrl, "Next"];
  }
  if (!selectedBox) return;
  setOutlinePosition($(".selected"), selectedBox.edit.xyxy);
  if (!labelInput) return;
  $("#accept span").textContent = isUnsaved(selectedBox) ? "Save" : "Accept";
  $("#reject span").textContent = isDraft(selectedBox) ? "Discard" : "Reject";
  const poses = new Map(Object.entries(data.posesByLabel)).get(labelInput.value) ?? [];
  $("#poses").replaceChildren(...poses.map((pose) => new Option(pose, pose)));
}

function addDraftBox(xyxy) {
  const label = selectedBox?.edit.label ?? new URLSearchParams(location.search).get("label") ?? "";
  boxes.push(createBox({ label, pose: "", xyxy: clampCorners(xyxy.map(Math.round), data.size), origin: "draft" }));
  selectBox(boxes.at(-1));
}

// Typing after drawing must enter the name, and not trigger shortcuts.
function focusLabel() {
  labelInput?.focus({ preventScroll: true });
  labelInput?.select();
}

function moveSelection(xyxy, edges, offset) {
  selectedBox.edit.xyxy = moveEdges(xyxy, edges, offset, data.size);
  updateControls();
}

function discardChanges() {
  focusViewport();
  const box = selectedBox;
  if (!box) return;
  if (isDraft(box)) boxes = boxes.filter((other) => other !== box);
  selectBox(!isDraft(box) && isEdited(box) ? Object.assign(box, createBox(box)) : queuedBox);
}

viewport.canvas.addEventListener("pointerdown", (downEvent) => {
  const isOnSelection = downEvent.target.closest(".selected");
  if (downEvent.button || (!isOnSelection && downEvent.pointerType === "touch")) return; // touch scrolls
  const startPoint = viewport.toImagePoint(downEvent);
  const edges = downEvent.target.dataset.edges ?? (isOnSelection ? "0123" : "23");
  let startXyxy = isOnSelection && selectedBox.edit.xyxy, isDragging = false;
  const dragController = new AbortController();
  addEventListener("pointermove", (moveEvent) => {
    const offset = viewport.toImagePoint(moveEvent).map((value, axis) => value - startPoint[axis]);
    isDragging ||= Math.hypot(...offset) > 4 * viewport.getPixelSize();
    if (!isDragging) return;
    if (!startXyxy) addDraftBox([...startPoint, ...startPoint]);
    moveSelection((startXyxy ||= selectedBox.xyxy), edges, offset);
  }, dragController);
  addEventListener("pointercancel", () => dragController.abort(), dragController);
  addEventListener("pointerup", () => {
    dragController.abort();
    if (!isDragging && !downEvent.target.matches("span, i")) {
      // A click selects the smallest box that contains it.
      const hits = boxes.filter((box) => isVisible(box) && containsPoint(box.edit.xyxy, startPoint));
      hits.sort((a, b) => computeArea(a.edit.xyxy) - computeArea(b.edit.xyxy));
      if (hits.length && !(isOnSelection && isUnsaved(selectedBox))) selectBox(hits[0]);
    }
    if (selectedBox && isDraft(selectedBox)) focusLabel();
  }, dragController);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return discardChanges();
  if (!selectedBox) return;
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  // The arrows also position a new box until its name is typed.
  const isNewBox = event.target === labelInput && isDraft(selectedBox) && labelInput.value === selectedBox.label;
  if (direction && (isShortcut(event) || isNewBox)) {
    event.preventDefault();
    const offset = direction.map((sign) => 5 * sign * viewport.getPixelSize());
    moveSelection(selectedBox.edit.xyxy, event.shiftKey ? "23" : "0123", offset);
  } else if (event.key === "Enter" && isShortcut(event) && !event.repeat && !event.target.closest("a, button")) $("#accept")?.click();
});

// Fetch the boxes instead of reloading the page, to keep the zoom and the unsaved changes.
async function reloadBoxes() {
  const query = new URLSearchParams({ image: data.image, label: queuedBox?.label ?? "", box: queuedBox?.xyxy ?? "" });
  const stored = await (await fetch(`/boxes?${query}`)).json();
  [boxes, version] = [mergeBoxes(stored.boxes, boxes), stored.version];
  queuedBox &&= boxes.find((box) => box.origin === "detector" && isSameBox(box, queuedBox));
}

async function sendReviewAction(action) {
  if (!isReady) return;
  const box = selectedBox;
  // Drawing over the queued box, with its name, corrects it.
  const isRedrawn = queuedBox && isDraft(box) && box.edit.label === queuedBox.label && isNested(box.edit.xyxy, queuedBox.xyxy);
  const body = describeAction(action, isRedrawn ? { ...queuedBox, edit: box.edit } : box);
  isReady = false;
  startCooldown();
  const response = await postRequest("/verdict", { ...body, image: data.image, version });
  if (response.error && !response.isConflict) return (isReady = true);
  if (!response.error) boxes = boxes.filter((other) => other !== box);
  await reloadBoxes();
  const message = response.error ?? appendWarning(`${action === "accept" ? "Saved" : "Rejected"} ${response.label}.`, response);
  if (data.queue && !response.error && !queuedBox && !unsavedWork.exists()) return navigateTo(nextItemUrl, message);
  const savedBox = boxes.find((other) => other.label === response.label && hasCorners(other, box.edit.xyxy));
  selectBox(queuedBox ?? (data.queue && boxes.find(isUnsaved)) ?? savedBox);
  focusViewport();
  if (selectedBox !== savedBox) await waitForCooldown();
  isReady = true;
  updateControls();
  showToast(message);
}

function startSearch(previousQuery) {
  const query = new URLSearchParams(previousQuery);
  query.delete("start");
  if (!query.get("name")) query.set("name", selectedBox.edit.label);
  query.append("accept", [...selectedBox.edit.xyxy, data.upload, data.image].join());
  searchedBox = selectedBox;
  postAndNavigate(`/similar?${query}`);
}

$("#verdict").addEventListener("submit", (event) => {
  event.preventDefault();
  sendReviewAction("accept");
});
$("#verdict").addEventListener("input", ({ target }) => {
  // A pose belongs to its name.
  if (target === labelInput && selectedBox.pose) poseInput.value = target.value === selectedBox.label ? selectedBox.pose : "";
  Object.assign(selectedBox.edit, { label: labelInput.value, pose: poseInput.value });
  updateControls();
});
$("#reject")?.addEventListener("click", () => (isDraft(selectedBox) ? discardChanges() : sendReviewAction("reject")));
$("#similar").onclick = () => startSearch("");
$("#extend-search").onclick = () => startSearch(sessionStorage.getItem("search"));
$("#extend-search").hidden = !sessionStorage.getItem("search");
$("#show-low-scores").onchange = () => selectBox(selectedBox);
$("#next-box").onclick = () => {
  const visibleBoxes = boxes.filter(isVisible);
  selectBox(visibleBoxes[(visibleBoxes.indexOf(selectedBox) + 1) % visibleBoxes.length]);
};
$("#draw").onclick = () => {
  const [x, y] = viewport.getCenter(), halfSide = 50 * viewport.getPixelSize();
  addDraftBox([x - halfSide, y - halfSide, x + halfSide, y + halfSide]);
  focusLabel();
};
for (const [idSuffix, factor] of [["in", 1.6], ["out", 1 / 1.6], ["fit", 0]]) {
  $(`#zoom-${idSuffix}`).onclick = () => viewport.zoomToPoint(factor, selectedBox && computeCenter(selectedBox.edit.xyxy));
}

selectBox(selectedBox);
if (selectedBox) {
  // Zoom in on a small box, so that it can be reviewed and its handles do not overlap.
  const [x0, y0, x1, y1] = selectedBox.xyxy, side = Math.max(x1 - x0, y1 - y0) / viewport.getPixelSize();
  if (side < MIN_DISPLAY_SIDE) viewport.zoomToPoint(Math.min((1.5 * MIN_DISPLAY_SIDE) / side, 4), computeCenter(selectedBox.xyxy));
  if (isDraft(selectedBox)) focusLabel();
}
$("img", viewport.canvas).addEventListener("load", async () => {
  await waitForCooldown();
  isReady = true;
  updateControls();
}, { once: true });
