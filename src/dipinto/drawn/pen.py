"""Drawing primitives for silhouettes and incised lines, in figure coordinates with y upwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from PIL import ImageDraw

from dipinto.core.arrays import Floats

Color: TypeAlias = tuple[int, int, int]
Point: TypeAlias = tuple[float, float]
Points: TypeAlias = Sequence[Sequence[float]] | Floats
Transform: TypeAlias = Callable[[Floats], Floats]  # (n, 2) points to (n, 2) canvas pixels

CLAY: Color = (212, 122, 58)
GLOSS: Color = (27, 22, 21)
RED: Color = (122, 38, 36)
WHITE: Color = (240, 226, 198)
INCISION_RADIUS = 0.32  # in figure units


def sample_spline(points: Points, *, closed: bool = False) -> Floats:
    """Sample a Catmull-Rom spline through (n, d) `points`, with 6 samples per segment."""
    knots = np.asarray(points, np.float64)
    parts = (knots[-1:], knots, knots[:2]) if closed else (knots[:1], knots, knots[-1:])
    padded = np.concatenate(parts)[:, None]
    a, b, c, d = padded[:-3], padded[1:-2], padded[2:-1], padded[3:]
    t = np.linspace(0, 1, 6, endpoint=False)[:, None]
    curve = b + t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))) / 2
    return np.concatenate([curve.reshape(-1, knots.shape[1]), c[-1]])


@dataclass
class Pen:
    """Draws on `canvas` through `transform`, and records the vertices of every polygon."""

    canvas: ImageDraw.ImageDraw
    transform: Transform
    vertices: list[Floats] = field(default_factory=list)

    def translate_origin(self, x: float, y: float, scale: float = 1.0) -> "Pen":
        """Return a pen with its origin at (x, y) that shares `vertices` with this one."""
        return Pen(self.canvas, lambda p: self.transform(p * scale + (x, y)), self.vertices)

    def compute_bounding_box(self) -> Floats:
        """Return the (4,) xyxy box of everything drawn, in canvas pixels."""
        points = np.concatenate(self.vertices)
        return np.concatenate([points.min(0), points.max(0)])

    def draw_polygon(self, points: Points, color: Color = GLOSS) -> None:
        """Fill the polygon through `points`."""
        pixels = self.transform(np.asarray(points, np.float64))
        self.vertices.append(pixels)
        self.canvas.polygon(pixels.ravel().tolist(), color)

    def draw_closed_spline(self, points: Points, color: Color = GLOSS) -> None:
        """Fill the closed spline through `points`."""
        self.draw_polygon(sample_spline(points, closed=True), color)

    def draw_circle(self, x: float, y: float, radius: float, color: Color = GLOSS) -> None:
        """Fill a circle."""
        angles = np.linspace(0, 2 * np.pi, 10 + int(2 * radius), endpoint=False)
        self.draw_polygon(
            np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], 1), color
        )

    def draw_stroke(self, points: Points, color: Color = GLOSS) -> None:
        """Draw a spline of variable width through `points`, each (x, y, radius)."""
        curve = sample_spline(points)
        tangents = np.gradient(curve[:, :2], axis=0)
        normals = tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-9)
        centers, offsets = curve[:, :2], normals * curve[:, 2:]
        self.draw_polygon(np.concatenate([centers + offsets, (centers - offsets)[::-1]]), color)
        for x, y, radius in curve[[0, -1]]:
            if radius > 1:
                self.draw_circle(x, y, radius, color)

    def draw_outlined(self, points: Points, color: Color = GLOSS) -> None:
        """Draw a stroke with an incised outline, which separates it from overlapped shapes."""
        self.draw_stroke(np.add(points, (0, 0, 1.6 * INCISION_RADIUS)), CLAY)
        self.draw_stroke(points, color)

    def draw_line(
        self, points: Points, color: Color = CLAY, radius: float = INCISION_RADIUS
    ) -> None:
        """Draw a spline of constant width, by default an incision."""
        self.draw_stroke([(x, y, radius) for x, y in points], color)
