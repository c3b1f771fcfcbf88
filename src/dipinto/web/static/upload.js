// Uploads: images that are dropped or chosen for annotation, and a file of verdicts.

import { $, postAndNavigate, postRequest, showToast } from "./site.js";

const maxBytes = Number(document.body.dataset.maxBodyBytes);

function checkSize(file) {
  if (file.size > maxBytes) showToast(`${file.name} is larger than ${maxBytes >> 20} MB.`);
  return file.size <= maxBytes;
}

// `files` holds pairs of a name and a File.
async function annotateFiles(files) {
  if (!files.length) return showToast("There is no file in that folder.");
  if (!files.every(([, file]) => checkSize(file))) return;
  let batch = "";
  for (const [index, [name, file]] of files.entries()) {
    showToast(`Uploading ${index + 1} of ${files.length}.`);
    ({ batch } = await postRequest(`/uploads?${new URLSearchParams({ name, batch })}`, file));
    if (!batch) return;
  }
  postAndNavigate(`/annotate?batch=${batch}`);
}

// List the files of a dropped file or directory, without hidden ones.
async function listFiles(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader(), files = [];
  for (let children; (children = await new Promise(reader.readEntries.bind(reader))).length; ) {
    for (const child of children) if (!child.name.startsWith(".")) files.push(...(await listFiles(child)));
  }
  return files.sort(([a], [b]) => a.localeCompare(b));
}

async function annotateDrop({ items }) {
  const fileLists = [...items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry(), file = item.getAsFile();
    return entry?.isDirectory ? listFiles(entry) : [[file.name, file]];
  });
  await Promise.all(fileLists).then((lists) => annotateFiles(lists.flat()), (error) => showToast(error.message));
}

$("#annotate-files")?.addEventListener("change", ({ target: { files } }) => {
  if (files.length) annotateFiles([...files].map((file) => [file.name, file]));
});
$("#import-file")?.addEventListener("change", ({ target: { files: [file] } }) => {
  if (file && checkSize(file)) postAndNavigate(`/import?${new URLSearchParams({ name: file.name })}`, file);
});

// Dragging a crop within the page must not upload it.
document.addEventListener("dragstart", (event) => event.preventDefault());
for (const eventType of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(eventType, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", eventType === "dragover");
    if (eventType === "drop") annotateDrop(event.dataTransfer);
  });
}
