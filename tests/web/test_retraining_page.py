"""The page's confirmation of a training that loses images."""

import synthetic_project
from playwright.sync_api import expect

import dipinto


def test_training_loss_is_listed_and_requires_confirmation(page, start_server, project_path):
    source = project_path.parent / "images" / "captions.csv"
    source.write_text(
        "image,caption\n" + "".join(f"{e.image},dog\n" for e in synthetic_project.ENTRIES)
    )
    dipinto.learn(source, project_path, names=["dog"], method="graph", force=True)
    for entry in synthetic_project.ENTRIES[:3]:
        (source.parent / entry.image).unlink()
    with start_server(project_path) as base_url:
        page.goto(base_url)
        page.get_by_role("button", name="Learn again").click()
        expect(page.locator(".error")).to_contain_text("3 of the 5 images")
        assert len(dipinto.open(project_path).collection) == 5
        page.get_by_role("button", name="Accept the loss").click()
        expect(page.locator("h1")).to_have_text("Learnt again")
    assert len(dipinto.open(project_path).collection) == 2
