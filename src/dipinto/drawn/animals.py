"""Animals, facing right with their feet at y = 0."""

import numpy as np

from dipinto.drawn.pen import CLAY, RED, WHITE, Pen


def draw_goat(pen: Pen) -> None:
    """Draw a goat with swept-back horns and a beard."""
    for x in (-27, -18):
        pen.draw_outlined([(-21, 38, 6), (x + 3, 25, 3.2), (x - 3, 16, 1.6), (x - 1, 1.5, 1.4)])
    for x in (9, 20):
        pen.draw_outlined([(11, 37, 5), (x, 19, 1.9), (x, 1.5, 1.4)])
    pen.draw_stroke([(-25, 44, 2), (-30, 49, 1.6), (-30, 54, 0.4)])
    pen.draw_stroke([(-20, 39, 8), (-5, 37, 8), (10, 38, 9.5)])
    pen.draw_stroke([(11, 40, 8), (17, 52, 4.8), (20, 61, 4.2)])
    pen.draw_stroke([(20, 62, 4.6), (26, 59, 3.4), (32, 55, 2)])
    pen.draw_polygon([(25, 57), (30, 54), (26, 45)])
    pen.draw_stroke([(18, 63, 1.5), (13, 62, 1.8), (9, 60, 0.3)])
    for y_offset in (0, 5):
        pen.draw_outlined(
            [
                (22, 66, 2),
                (17, 74 + y_offset, 1.9),
                (7, 76 + y_offset, 1.3),
                (-1, 69 + y_offset, 0.3),
            ]
        )
    pen.draw_stroke([(13, 43, 2.8), (17.5, 54, 1.8)], RED)
    pen.draw_line([(-14, 32), (-4, 30.5), (5, 31)], WHITE, 1.1)
    pen.draw_line([(-16, 45), (-13, 39), (-16, 33)])
    for x in (-7, -3, 1):
        pen.draw_line([(x + 1, 43), (x - 1, 39), (x, 35)])
    pen.draw_circle(23.5, 62, 1, CLAY)


def draw_lion(pen: Pen) -> None:
    """Draw a roaring lion with one paw raised."""
    pen.draw_stroke([(-25, 34, 1.4), (-33, 43, 1.2), (-25, 53, 1.1), (-29, 62, 1), (-34, 60, 2.4)])
    for x in (-28, -17):
        pen.draw_outlined(
            [(-21, 30, 6.5), (x + 4, 19, 4), (x - 3, 10, 2.2), (x, 2, 2), (x + 5, 2, 2)]
        )
    pen.draw_outlined([(12, 29, 5), (23, 24, 3), (31, 30, 2.2), (34, 28, 2.4)])
    pen.draw_stroke([(-20, 31, 7), (-8, 31, 5.5), (9, 32, 10.5)])
    pen.draw_outlined([(8, 30, 6), (9, 15, 3.2), (11, 3, 2.2), (16, 2, 2.2)])
    for angle in np.linspace(0.9, 5.2, 13):
        x, y = np.cos(angle), np.sin(angle)
        pen.draw_outlined(
            [(16 + r * x, 48 + r * y, w) for r, w in ((5, 2.6), (11, 2.8), (17, 0.4))], RED
        )
    pen.draw_outlined([(18, 49, 7), (25, 51, 4.6), (30, 51, 3.2)])
    pen.draw_stroke([(19, 45, 3.4), (25, 41, 2), (30, 40, 1.4)])
    pen.draw_line([(24, 45), (31, 44.5), (34, 41)], RED, 0.9)
    for x in (27, 30):
        pen.draw_polygon([(x - 1, 48), (x + 1, 48), (x, 45)], WHITE)
    pen.draw_circle(23, 53, 1.1, CLAY)
    pen.draw_line([(-15, 26.5), (-8, 26.5), (0, 25)], WHITE, 0.8)
    for x in (-9, -5, -1):
        pen.draw_line([(x + 1, 35), (x - 1, 32), (x, 29)])
