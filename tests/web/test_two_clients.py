"""A seeded random sequence of review actions from two clients, checked against a simple model."""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pytest
from fastapi.testclient import TestClient

import dipinto
from dipinto.core.boxes import compute_iou
from dipinto.core.detections import CORNERS
from dipinto.web.app import create_app

IMAGE, LABELS = "1a.png", ("athena", "herakles")


@dataclass
class Client:
    """A browser tab of its own server, with the boxes that it last loaded."""

    http: TestClient
    review: object
    page: dict = field(default_factory=dict)
    steps: dict = field(default_factory=lambda: {"undo": [], "redo": []})


def is_same_object(first, second):
    iou = compute_iou(np.array([first[1:]], float), np.array([second[1:]], float)).item()
    return first[0] == second[0] and iou > 0.5


def replay_steps(effects, live_steps):
    """Return the checked boxes that the acknowledged steps leave, as (label, *xyxy)."""
    checked = set()
    for step in sorted(live_steps):
        for verdict, box in effects[step]:
            is_replaced = tuple.__eq__ if verdict == "moved" else is_same_object
            checked = {other for other in checked if not is_replaced(other, box)}
            checked |= {box} if verdict == "right" else set()
    return checked


def draw_random_box(generator):
    left = generator.randrange(0, 200, 7)
    return generator.choice(LABELS), left, 40, left + 100, 240


def send_action(client, action, generator, import_path):
    """Return the step, or None for a conflict, and the action's (verdict, box) effects."""
    drawn = draw_random_box(generator)
    if action == "import":
        effects = [(generator.choice(["right", "wrong"]), draw_random_box(generator)) for _ in "ab"]
        rows = [",".join(map(str, (IMAGE, *box, verdict))) for verdict, box in effects]
        import_path.write_text("\n".join(["image,label,x0,y0,x1,y1,verdict", *rows]))
        return client.review.import_verdicts(import_path).step, effects
    shown = [(box["label"], *box["xyxy"]) for box in client.page["boxes"]]
    box = drawn if action == "draw" or not shown else generator.choice(shown)
    body = {"action": "reject" if action == "reject" else "accept", "image": IMAGE}
    body |= {"label": box[0], "xyxy": box[1:], "version": client.page["version"]}
    effects = [("wrong" if action == "reject" else "right", box)]
    if action == "adjust":
        body |= {"new_label": drawn[0], "new_xyxy": drawn[1:]}
        effects = [("moved" if drawn[0] == box[0] else "wrong", box), ("right", drawn)]
    response = client.http.post("/verdict", json=body)
    assert response.status_code in (200, 409)
    return response.json()["step"] if response.is_success else None, effects


@pytest.mark.parametrize("seed", [0, 1])
def test_no_acknowledged_label_is_lost_and_no_object_has_two_boxes(project_path, tmp_path, seed):
    generator, effects, live_steps, outcomes = random.Random(seed), {}, set(), Counter()
    reviews = [dipinto.review(project_path) for _ in range(2)]
    clients = [Client(TestClient(create_app(r, tmp_path), "http://127.0.0.1"), r) for r in reviews]
    actions = ["accept", "reject", "adjust", "draw", "import", "undo", "undo", "redo", "redo"]
    for _ in range(100):
        client, action = generator.choice(clients), generator.choice(actions)
        if not client.page or generator.random() < 0.5:
            client.page = client.http.get("/boxes", params={"image": IMAGE}).json()
        if action not in client.steps:
            step, step_effects = send_action(client, action, generator, tmp_path / "import.csv")
            outcomes["store", bool(step)] += 1
            if step:
                effects[step] = step_effects
                live_steps.add(step)
                client.steps["undo"].append(step)
        elif client.steps[action]:
            step = client.steps[action].pop()
            response = client.http.post(f"/steps/{step}/{action}")
            assert response.status_code in (200, 409)
            outcomes[action, response.is_success] += 1
            if response.is_success:
                live_steps ^= {step}
                client.steps["redo" if action == "undo" else "undo"].append(step)
        state = generator.choice(reviews).get_state()
        checked = state.detections.filter(origin="person").select("label", *CORNERS).rows()
        assert set(state.history["step"]) == live_steps
        assert sorted(checked) == sorted(replay_steps(effects, live_steps))
        assert not any(is_same_object(*pair) for pair in combinations(checked, 2))
    assert len(outcomes) == 6, "each operation must both succeed and conflict"
