// The editor's box values. A box holds its stored label, pose and xyxy, and `edit` their edited copies.

export const createBox = (stored) => ({ ...stored, edit: { label: stored.label, pose: stored.pose, xyxy: stored.xyxy } });
export const isDraft = (box) => box.origin === "draft";
export const isMoved = (box) => box.edit.xyxy.some((value, edge) => value !== box.xyxy[edge]);
export const isEdited = (box) => isMoved(box) || box.edit.label !== box.label || box.edit.pose !== box.pose;
export const isUnsaved = (box) => isDraft(box) || isEdited(box);
export const hasCorners = (box, xyxy) => box.xyxy.every((value, edge) => Math.abs(value - xyxy[edge]) < 0.05);
export const isSameBox = (a, b) => a.label === b.label && hasCorners(a, b.xyxy);

export const computeCenter = ([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2];
export const computeArea = ([x0, y0, x1, y1]) => Math.max(x1 - x0, 0) * Math.max(y1 - y0, 0);
export const containsPoint = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;

// Whether most of the smaller box lies within the larger one.
export function isNested(a, b) {
  const intersection = a.map((value, edge) => (edge < 2 ? Math.max : Math.min)(value, b[edge]));
  return computeArea(intersection) > Math.min(computeArea(a), computeArea(b)) / 2;
}

export const clampCorners = (xyxy, size) => xyxy.map((value, edge) => Math.min(Math.max(value, 0), size[edge % 2]));

// Move `edges` of `xyxy` by `offset` [dx, dy], within `size`. Moving all four keeps the box's size.
export function moveEdges(xyxy, edges, offset, size) {
  if (edges.length === 4) {
    offset = offset.map((delta, axis) => Math.min(Math.max(delta, -xyxy[axis]), size[axis] - xyxy[axis + 2]));
  }
  const moved = xyxy.map((value, edge) => (edges.includes(edge) ? Math.round(10 * (value + offset[edge % 2])) / 10 : value));
  const [x0, y0, x1, y1] = clampCorners(moved, size);
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

// Return the server's `storedBoxes`, plus the unsaved work of `boxes`. An edit of a removed box becomes a draft.
export function mergeBoxes(storedBoxes, boxes) {
  const merged = storedBoxes.map(createBox);
  for (const box of boxes.filter(isUnsaved)) {
    const match = !isDraft(box) && merged.find((other) => isSameBox(other, box));
    if (match) match.edit = box.edit;
    else merged.push(createBox({ ...box.edit, origin: "draft" }));
  }
  return merged;
}

// The body of POST /verdict for `box`, without the image and its version.
export function describeAction(action, box) {
  const { label, pose, xyxy } = isDraft(box) ? box.edit : box, body = { action, label, pose, xyxy };
  if (action === "reject" || isDraft(box)) return body;
  if (isMoved(box)) body.new_xyxy = box.edit.xyxy;
  if (box.edit.label !== label) body.new_label = box.edit.label;
  if (isEdited(box)) body.new_pose = box.edit.pose;
  return body;
}
