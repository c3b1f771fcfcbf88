"""The static site, opened from disk in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from synthetic_project import MARKUP, OWL, create_project

import dipinto


def test_site_filters_shows_boxes_and_keeps_text_as_text(tmp_path):
    project = dipinto.open(create_project(tmp_path))
    path = project.export("site", tmp_path / "site", columns="all").path
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        urls, errors = [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("requestfailed", lambda request: errors.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((path / "index.html").as_uri())
        expect(page.locator(".wall b")).to_have_text([OWL, "athena", "herakles"])
        page.get_by_role("link", name="athena").click()
        records = page.locator(".wall > li:visible b")
        expect(records).to_have_text(["v1", "5.png", "v1", "v2"])
        page.get_by_label("fabric").select_option(label="Attic")
        expect(records).to_have_text(["v1", "v1"])
        page.get_by_label("Minimum score").fill("0.9")
        expect(page.locator("#count")).to_have_text("1 of 4")
        page.get_by_role("link", name="Pictures").click()
        page.get_by_label("Search").fill("HERCULES")
        expect(records).to_have_text(["v2"])
        assert page.locator("#injected").count() == 0
        records.click()
        expect(page.locator("dd").first).to_have_text(f"Hercules {MARKUP}")
        assert page.locator("#injected").count() == 0
        page.wait_for_function("() => document.images[0].naturalWidth === 400")
        image, box = (page.locator(query).bounding_box() for query in ("img", "#box-1"))
        actual = box["x"] - image["x"], box["y"] - image["y"], box["width"], box["height"]
        scaled = [400 * value / image["width"] for value in actual]
        assert scaled == pytest.approx([200, 60, 100, 200], abs=1)
    assert not errors
    assert all(url.startswith(path.as_uri()) for url in urls)
