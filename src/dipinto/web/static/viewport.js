// The editor's zoom, and the mapping from client to image coordinates. Panning is native scrolling.

import { $ } from "./site.js";

const INITIAL_IMAGE_SIDE = 1600; // pixels; doubled as the zoom requires

export function createViewport({ size: [width, height], imageUrl, maxImageSide }) {
  const viewport = $("#viewport"), canvas = $("#canvas"), image = $("img", canvas);
  let zoom = 1, loadedSide = 0;

  // Convert client coordinates to [x, y] in pixels of the original image.
  function toImagePoint({ clientX, clientY }) {
    const rect = canvas.getBoundingClientRect();
    return [((clientX - rect.x) / rect.width) * width, ((clientY - rect.y) / rect.height) * height];
  }

  function getClientCenter() {
    const rect = viewport.getBoundingClientRect();
    return { clientX: rect.x + rect.width / 2, clientY: rect.y + rect.height / 2 };
  }

  // Multiply the zoom by `factor`, and scroll the image point [x, y] to `clientPoint`.
  function applyZoom(factor, clientPoint = getClientCenter(), [x, y] = toImagePoint(clientPoint)) {
    const fitScale = Math.min(viewport.offsetWidth / width, viewport.offsetHeight / height);
    zoom = Math.min(Math.max(zoom * factor, 1), Math.max(8, 2 / fitScale));
    canvas.style.width = `${Math.floor(width * fitScale * zoom)}px`;
    canvas.style.height = `${Math.floor(height * fitScale * zoom)}px`;
    const rect = canvas.getBoundingClientRect();
    viewport.scrollBy(
      rect.x + (x / width) * rect.width - clientPoint.clientX || 0,
      rect.y + (y / height) * rect.height - clientPoint.clientY || 0,
    );
    const requiredSide = Math.min(Math.max(width, height), Math.max(rect.width, rect.height) * devicePixelRatio);
    const level = Math.max(0, Math.ceil(Math.log2(requiredSide / INITIAL_IMAGE_SIDE)));
    const side = Math.min(maxImageSide, INITIAL_IMAGE_SIDE * 2 ** level);
    if (side > loadedSide) image.src = `${imageUrl}&side=${(loadedSide = side)}`;
  }

  viewport.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a trackpad pinch sets ctrlKey
    event.preventDefault();
    applyZoom(1.01 ** -Math.max(-30, Math.min(30, event.deltaY)), event);
  }, { passive: false });
  image.addEventListener("error", async () => {
    image.alt = await (await fetch(image.src)).text();
  });
  addEventListener("resize", () => applyZoom(1));
  applyZoom(1);

  return {
    canvas,
    toImagePoint,
    getCenter: () => toImagePoint(getClientCenter()),
    zoomToPoint: (factor, imagePoint) => applyZoom(factor, getClientCenter(), imagePoint),
    getPixelSize: () => width / canvas.offsetWidth, // image pixels per CSS pixel
  };
}
