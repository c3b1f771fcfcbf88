"""End-to-end tests of `dipinto serve` in headless Chromium."""

import json
import os
import re
import shutil
import zipfile
from itertools import pairwise

import polars as pl
import pytest
import synthetic_project
from playwright.sync_api import expect
from synthetic_project import ATHENA, MARKUP, OWL, REJECTION_REASON, collect_boxes

import dipinto
from dipinto.core.detections import CORNERS


@pytest.fixture(scope="module")
def server(start_server, tmp_path_factory):
    project_path = synthetic_project.create_project(tmp_path_factory.mktemp("served"))
    with start_server(project_path) as base_url:
        yield base_url, dipinto.review(project_path)


@pytest.fixture
def base_url(server):
    return server[0]


@pytest.fixture
def review(server):
    """The served project's `Review`. Teardown reverts the test's review labels."""
    yield server[1]
    while server[1].undo().height:
        pass


@pytest.fixture
def other_tab(page):
    tab = page.context.new_page()
    yield tab
    tab.close()


def open_editor(page, url):
    """Load `url`, and wait until its selected box takes a review action."""
    page.goto(url)
    expect(page.locator("#accept")).to_be_enabled()


def press_key(page, key, expected_toast):
    """Press `key`, and wait until the toast contains `expected_toast`."""
    if key in ("a", "r", "Enter") and page.locator("#accept").count():
        expect(page.locator("#accept")).to_be_enabled()
    page.keyboard.press(key)
    expect(page.locator("#toast")).to_contain_text(expected_toast)


def drag_mouse(page, start, end):
    """Drag from `start` to `end`, both (x, y) in image pixels."""
    rect = page.locator("#canvas").bounding_box()
    scale = rect["width"] / synthetic_project.IMAGE_SIZE[0]
    for (x, y), set_button_state in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(rect["x"] + x * scale, rect["y"] + y * scale, steps=2)
        set_button_state()


def download_file(page, link_name):
    with page.expect_download() as download_event:
        page.get_by_role("link", name=link_name).click()
    return download_event.value.path()


def get_last_reviewed_box(review):
    return review.verdicts().select("label", *CORNERS).row(-1)


def test_navigation_from_classes_to_detections_to_editor(page, base_url):
    page.goto(base_url)
    expect(page.locator("#unlearnt")).to_contain_text(REJECTION_REASON)
    page.get_by_role("link", name="athena 4 boxes in 4 pictures").click()
    expect(page.locator("#finds .score")).to_have_text(["0.95", "0.85", "0.70", "0.55"])
    expect(page.locator("#weak-finds .score")).to_have_text(["0.20"])
    page.locator("[name=value]").fill("attic")
    page.keyboard.press("Enter")
    expect(page.locator("#finds .tile")).to_have_count(2)
    page.get_by_label("Pose").select_option("seated")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#finds .tile")).to_have_count(1)
    page.locator(".tile a").click()
    expect(page.locator("mark")).to_have_text("Athéna")
    expect(page.locator(".box")).to_have_text(["athena", "herakles"])
    expect(page.locator("#canvas img")).to_have_js_property("naturalWidth", 400)
    width = page.locator(".selected").bounding_box()["width"]
    page.keyboard.press("+")
    assert page.locator(".selected").bounding_box()["width"] == pytest.approx(1.6 * width, 0.02)
    page.locator(".views a").click()
    expect(page.locator("h1")).to_have_text("1b.png")


def test_pages_escape_markup_and_fit_a_narrow_viewport(page, base_url):
    page.set_viewport_size({"width": 360, "height": 700})
    for path, text in {
        "/": OWL,
        f"/name?name={OWL}": MARKUP,
        "/picture?image=2.png": MARKUP,
        "/review": OWL,
        "/search?shows=herakles": MARKUP,
        "/search?shows=<b id=injected>": "is not one of",
        "/missed": MARKUP,
        "/name?name=<b id=injected>": "<b id=injected>",
        "/export": MARKUP,
        f"/counts?name=athena&column={MARKUP}": MARKUP,
    }.items():
        page.goto(base_url + path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("#injected").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_crop_grid_keyboard_shortcuts_store_review_labels(page, base_url, review):
    page.goto(f"{base_url}/name?name=athena")
    page.keyboard.press("ArrowRight")
    press_key(page, "a", "Accepted athena")
    press_key(page, "r", "Rejected athena")
    review_labels = review.verdicts().select("image", "verdict").rows()
    assert review_labels == [("1a.png", "right"), ("5.png", "wrong")]
    press_key(page, "u", "Undone: athena in 5.png")
    expect(page.locator("#finds .tile")).to_have_count(4)
    expect(page.locator(".tile.accepted")).to_have_count(1)


def test_review_queue_keyboard_shortcuts(page, base_url, review):
    open_editor(page, f"{base_url}/review?name=athena")
    page.keyboard.press("Shift+ArrowDown")
    press_key(page, "Enter", "Saved athena")
    *unchanged, bottom = get_last_reviewed_box(review)
    assert unchanged == ["athena", 40, 40, 140]
    assert 240 < bottom < 250
    expect(page).to_have_title(re.compile(r"^2\.png"))
    page.keyboard.press("n")
    page.keyboard.type("Hera")
    press_key(page, "Enter", "Saved Hera")
    assert collect_boxes(review.finds("Hera"), "image") == {("Hera", 20, 60, 120, 260, "2.png")}
    press_key(page, "r", "Rejected athena")
    assert review.finds().filter(image="5.png").is_empty()
    press_key(page, "u", "Undone")
    expect(page).to_have_title(re.compile(r"^5\.png"))
    page.keyboard.press("s")
    expect(page).to_have_title(re.compile(r"^sub/3 & <4>\.png"))


def test_mouse_drag_resizes_and_draws_boxes(page, base_url, review):
    page.goto(f"{base_url}/picture?image=1a.png&label=athena")
    drag_mouse(page, (140, 240), (170, 120))
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".box.person")).to_have_count(1)
    assert get_last_reviewed_box(review) == pytest.approx(("athena", 40, 40, 170, 120), abs=1.5)
    drag_mouse(page, (390, 290), (340, 250))
    page.get_by_label("Name").fill("dog")
    press_key(page, "Enter", "Saved dog")
    assert get_last_reviewed_box(review) == pytest.approx(("dog", 340, 250, 390, 290), abs=1.5)


def test_search_and_caption_mismatch_pages(page, base_url):
    page.goto(f"{base_url}/search")
    page.get_by_label("Shows").fill("athena and herakles")
    page.get_by_label("Caption has").fill("dog")
    page.keyboard.press("Enter")
    expect(page.locator(".results li")).to_have_count(1)
    expect(page.locator(".results rect")).to_have_count(2)
    page.get_by_role("link", name="Missed").click()
    assert pl.read_csv(download_file(page, "Download this list"))["score"].to_list() == [0.6, 0.55]
    page.get_by_role("link", name="Named, but not found").click()
    expect(page.locator("mark")).to_have_text("Athena")
    assert pl.read_csv(download_file(page, "Download this list"))["caption"][0] == "'=1+1 Athena"


def test_imported_review_labels_appear_in_exports(page, base_url, review, tmp_path):
    (tmp_path / "boxes.csv").write_text("image,label,x0,y0,x1,y1\n5.png,dog,1,2,30,40\n")
    page.goto(f"{base_url}/export")
    page.get_by_label("Import verdicts").set_input_files(tmp_path / "boxes.csv")
    expect(page.locator("h1")).to_have_text("Imported 1 box")
    page.goto(f"{base_url}/export")
    page.get_by_role("button", name="COCO").click()
    annotations = json.loads(download_file(page, "Download coco.json").read_text())["annotations"]
    assert [a["bbox"] for a in annotations if a["attributes"]["origin"] == "person"] == [
        [1, 2, 29, 38]
    ]
    page.goto(f"{base_url}/export")
    page.get_by_role("button", name="VOC").click()
    with zipfile.ZipFile(download_file(page, "Download voc.zip")) as archive:
        assert b"<origin>person" in archive.read("voc/Annotations/5.xml")


def test_invalid_upload_error_reports_file_name(page, base_url):
    page.goto(f"{base_url}/search")
    file = {"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"plain text"}
    page.get_by_label("Annotate new pictures").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg: it is not a JPEG")


def test_server_sees_review_labels_from_another_process(page, base_url, review):
    page.goto(f"{base_url}/name?name=athena")
    review.reject(ATHENA)
    page.reload()
    expect(page.locator("#finds .tile")).to_have_count(3)


def test_stale_tab_neither_overwrites_nor_undoes_another_tab(page, other_tab, base_url, review):
    for tab in (page, other_tab):
        open_editor(tab, f"{base_url}/picture?image=1a.png&label=athena")
    drag_mouse(page, (140, 240), (170, 120))
    press_key(page, "Enter", "Saved athena")
    expected = review.verdicts()
    press_key(other_tab, "a", "This box has changed")
    expect(other_tab.locator(".box.person")).to_have_count(1)
    press_key(other_tab, "u", "nothing to undo")
    other_tab.get_by_role("button", name="herakles").click()
    press_key(other_tab, "r", "Rejected herakles")
    press_key(page, "u", "Undone: athena")
    assert review.verdicts()["label"].to_list() == ["herakles"]
    press_key(page, "y", "Redone: athena")
    assert review.verdicts().filter(label="athena").equals(expected)


def test_double_click_stores_one_step(page, other_tab, base_url, review):
    page.goto(f"{base_url}/name?name=herakles")
    page.locator(".tile").first.hover()
    page.get_by_label("Accept").first.dblclick()
    expect(page.locator(".tile.accepted")).to_have_count(1)

    # With a frozen clock, the next page is still within the cooldown, however slowly it loads.
    open_editor(other_tab, f"{base_url}/review?name=athena")
    other_tab.add_init_script("window.setTimeout = () => 0; Date.now = () => 1e12")
    other_tab.evaluate("Date.now = () => 1e12")
    other_tab.locator("#accept").click()
    expect(other_tab.locator("#toast")).to_contain_text("Saved athena")
    expect(other_tab.locator("#canvas img")).to_have_js_property("naturalWidth", 400)
    other_tab.locator("#accept").click(force=True)
    other_tab.keyboard.press("a")
    expect(other_tab.locator("#accept")).to_be_disabled()
    assert review.get_state().history["label"].to_list() == ["herakles", "athena"]


def test_typing_after_drawing_enters_the_name_and_keeps_unsaved_work(page, base_url, review):
    open_editor(page, f"{base_url}/review?name=athena")
    drag_mouse(page, (140, 240), (150, 260))
    drag_mouse(page, (390, 290), (340, 250))
    page.keyboard.type("satyr youth")
    drag_mouse(page, (390, 10), (340, 60))
    page.mouse.click(*(page.locator(".selected").bounding_box()[axis] + 30 for axis in "xy"))
    page.get_by_label("Show weak guesses").check()
    expect(page.locator("#boxes").get_by_text("not saved")).to_have_count(3)
    page.keyboard.press("Escape")
    page.keyboard.press("b")
    expect(page.locator("h1")).to_have_text("Is this herakles?")
    assert review.verdicts().is_empty()
    page.get_by_role("button", name="satyr youth").click()
    press_key(page, "a", "Saved satyr youth")
    page.keyboard.press("p")
    page.keyboard.type("standing")
    press_key(page, "Enter", "Saved athena")
    accepted = review.verdicts().filter(verdict="right")
    assert accepted.select("label", "pose").rows() == [("satyr youth", ""), ("athena", "standing")]
    assert accepted["y1"][1] == pytest.approx(260, abs=1.5)


def test_redrawing_and_going_back_leave_one_checked_box(page, base_url, review):
    open_editor(page, f"{base_url}/review?name=athena")
    drag_mouse(page, (10, 10), (200, 290))
    press_key(page, "Enter", "Saved athena")
    expect(page).to_have_title(re.compile(r"^2\.png"))
    page.go_back()
    expect(page.locator("h1")).to_have_text("This box has changed")
    expect(page.locator("#accept")).to_be_disabled()
    assert review.finds("athena").filter(image="1a.png")["origin"].to_list() == ["person"]


def test_import_page_undoes_only_its_own_step(page, base_url, review, tmp_path):
    for corners in ("1,2,x,40", "1,2,30,40"):
        (tmp_path / "a.csv").write_text(f"image,label,x0,y0,x1,y1\n5.png,dog,{corners}\n")
        page.goto(f"{base_url}/export")
        page.get_by_label("Import verdicts").set_input_files(tmp_path / "a.csv")
        expect(page.locator(".job")).to_contain_text(
            "failed a.csv, row 2: x1" if "x" in corners else "Imported 1 box"
        )
    review.accept(ATHENA)
    page.get_by_role("button", name="Undo this import").click()
    expect(page.locator("h1")).to_have_text("This import was undone")
    assert review.verdicts()["label"].to_list() == ["athena"]


def test_mistyped_name_is_renamed_while_annotations_file_is_unwritable(page, base_url, review):
    review.draw("5.png", "hors", (1, 1, 50, 50))
    (path := review.path / "annotations.csv").unlink()
    path.mkdir()
    page.goto(f"{base_url}/name?name=hors")
    page.get_by_text("Rename, merge or remove").click()
    page.get_by_label("Give its verdicts to").fill("horse")
    press_key(page, "Enter", "annotations.csv is out of date")
    expect(page.locator("h1")).to_have_text("horse")
    path.rmdir()


def test_search_shows_its_reading_and_opens_the_matching_box(page, base_url):
    page.goto(f"{base_url}/search?shows=(athena or herakles) -seated athena&caption=onerrors")
    expected = (
        "1 picture · shows (athena or herakles) and not seated athena · caption has “onerrors”"
    )
    expect(page.locator("#reading")).to_have_text(expected)
    expect(page.locator("mark")).to_have_text(["Hercules", "onerror"])
    page.locator(".results a").click()
    expect(page.locator(".box.selected")).to_have_text("herakles")


def test_moved_image_directory_is_reported_and_relocated(page, base_url, review):
    original = review.path.parent / "images"
    for source, target in pairwise([original, original.with_name("moved"), original]):
        source.rename(target)
        page.goto(base_url)
        expect(page.locator(".banner")).to_contain_text(f"can't be found in {source}")
        page.get_by_label("They are now in").fill(str(target))
        press_key(page, "Enter", "The pictures were found")
        expect(page.locator(".banner")).to_have_count(0)


def test_export_options_are_applied(page, base_url):
    page.goto(f"{base_url}/export")
    page.get_by_label("Boxes with a score from").fill("0.9")
    page.get_by_label("fabric").check()
    page.get_by_role("button", name="COCO").click()
    coco = json.loads(download_file(page, "Download coco.json").read_text())
    assert len(coco["annotations"]) == 2
    assert coco["images"][0]["catalogue"]["fabric"] == "Attic"


def drop_paths(page, *paths):
    """Drop files or directories on the page, as the operating system does."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 9, "y": 9, "data": data})


def test_dropped_files_and_directories_are_all_annotated(page, base_url, review, tmp_path):
    (tmp_path / "notes.txt").write_text("plain text")
    page.goto(base_url)
    drop_paths(page, review.path.parent / "images", tmp_path / "notes.txt")
    expect(page.locator("h1")).to_have_text("5 new pictures")
    expect(page.locator(".error")).to_contain_text("notes.txt: it is not a JPEG")
    assert download_file(page, "Download the boxes").read_bytes().startswith(b"\xef\xbb\xbfimage,")
    page.get_by_role("link", name="images/sub/3 & <4>.png").click()
    expect(page.locator("#canvas img")).to_have_js_property("naturalWidth", 400)


def test_marked_search_results_become_a_name(page, start_server, project_path):
    dipinto.learn(project_path.parent / "images", project_path := project_path.with_name("new"))
    with start_server(project_path) as base_url:
        page.goto(base_url)
        page.get_by_role("link", name="Browse the pictures").click()
        page.get_by_role("link", name="5.png").click()
        drag_mouse(page, (120, 30), (220, 230))
        page.keyboard.type("stele")
        page.get_by_role("button", name="Find similar").click()
        for mark_count, image, action in ((2, "1b.png", "Accept"), (3, "2.png", "Reject")):
            page.locator(f'.tile[data-mark$="{image}"]').first.get_by_label(action).click()
            expect(page.locator("#marks li")).to_have_count(mark_count)
            expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        page.get_by_role("button", name="Save and learn").click()
        expect(page.locator("h1")).to_have_text("stele")
        expect(page.locator(".tile.accepted")).to_have_count(2)
        review = dipinto.review(project_path)
        assert review.get_index().learnt_labels == ["stele"]
        assert review.verdicts()["verdict"].to_list() == ["wrong", "right", "right"]

        review.draw("1a.png", "stele", (40, 40, 140, 240))
        page.get_by_role("button", name="Learn again").click()
        expect(page.locator(".changes")).to_contain_text("stele: 1 new verdict")
        page.get_by_role("link", name="stele").click()
        page.get_by_text("Rename, merge or remove").click()
        page.get_by_role("button", name="Remove its verdicts").click()
        expect(page.locator(".lead")).to_contain_text("no name yet")
    assert not len(dipinto.open(project_path).annotate())


def test_review_labels_persist_across_restart_and_retraining(
    page, start_server, demo_project, drawn, tmp_path
):
    project_path, timeout_ms = tmp_path / "project", 600_000
    ignore_locks = shutil.ignore_patterns("*.lock")
    shutil.copytree(demo_project.path, project_path, ignore=ignore_locks, copy_function=os.link)
    accepted, rejected = dipinto.review(project_path).finds("athena").head(2).to_dicts()
    with start_server(project_path) as base_url:
        page.goto(f"{base_url}/name?name=athena")
        page.keyboard.press("ArrowRight")
        press_key(page, "a", "Accepted")
        press_key(page, "r", "Rejected")
    with start_server(project_path) as base_url:
        page.goto(f"{base_url}/name?name=athena")
        expect(page.locator(".tile.accepted")).to_have_count(1)
        page.get_by_role("button", name="Learn again").click()
        expect(page.locator("#step")).to_contain_text(" of ")
        expect(page.locator("h1")).not_to_have_text("Learning again", timeout=timeout_ms)
        expect(page.locator("h1")).to_have_text("Learnt again")
        page.get_by_role("link", name="athena").click()
        expect(page.locator(".tile.accepted")).to_have_count(1)

        # Annotate an unseen image with the new detector, then search by its box.
        truth = pl.read_csv(drawn / "truth-unseen.csv").filter(label="athena", difficult=0)
        drop_paths(page, drawn / "unseen" / truth["image"][0])
        page.locator("#boxes").get_by_role("button", name="athena").first.click(timeout=timeout_ms)
        page.get_by_role("button", name="Find similar").click()
        expect(page.locator(".crop-grid .tile")).to_have_count(48, timeout=timeout_ms)

    manifests = {(path / "project.json").read_text() for path in (project_path, demo_project.path)}
    assert len(manifests) == 2
    annotations = pl.read_csv(project_path / "annotations.csv").filter(label="athena")
    assert collect_boxes(annotations.filter(origin="person")) == collect_boxes(
        pl.DataFrame([accepted])
    )
    assert not annotations.filter(image=rejected["image"]).height
