"""Appendix A: the energy parameters, from image pairs with known point correspondences.

Departure: the paper fixes them from pairs of training images. Here they are measured for each
collection, on images and warped copies, whose correspondences are exact and need no captions.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from dipinto.core.arrays import Floats, Ints
from dipinto.core.images import LazyImage, open_image
from dipinto.features.keypoints import SPARSE_KEYPOINTS, extract_keypoints
from dipinto.learners.graph.affine import to_matrix, transform_frames
from dipinto.learners.graph.codebook import Codebook
from dipinto.learners.graph.config import GraphConfig
from dipinto.learners.graph.energy import MIN_EDGE_LENGTH, EnergyParameters, compute_relation
from dipinto.learners.graph.image_representation import build_points
from dipinto.store.cache import Cache
from dipinto.utils.parallel import map_threaded

MAX_EDGES_PER_IMAGE = 1000
MIN_CORRESPONDENCES = 30
RANDOM_PAIR_COUNT = 200_000


def calibrate_energy(
    images: Sequence[LazyImage], codebook: Codebook, config: GraphConfig, rng: np.random.Generator
) -> EnergyParameters | None:
    """Fit the parameters, or return None if too few keypoints are repeatable under the warp.

    Each tolerance admits `config.calibration_recall` of the true pairs, and each delta is the log
    probability that a random pair is within that tolerance.
    """
    angles = rng.uniform(0, 2 * np.pi, (len(images), 2))

    def measure_image(index: int) -> tuple[Floats, Floats]:
        return _collect_correspondences(images[index], angles[index], codebook, config)

    measurements = list(map_threaded(measure_image, range(len(images)), "Measuring tolerances"))
    feature_pairs, relation_pairs = map(np.concatenate, zip(*measurements, strict=True))
    if min(len(feature_pairs), len(relation_pairs)) < MIN_CORRESPONDENCES:
        return None

    def sample_differences(pairs: Floats) -> tuple[Floats, Floats]:
        """Return the differences within the true pairs, and within random pairs."""
        first, second = rng.integers(len(pairs), size=(2, RANDOM_PAIR_COUNT))
        return pairs[:, 0] - pairs[:, 1], pairs[first, 0] - pairs[second, 1]

    def fit_delta_and_alpha(true_errors: Floats, random_errors: Floats) -> tuple[float, float]:
        tolerance = float(np.quantile(true_errors, config.calibration_recall))
        delta = float(np.log((np.sum(random_errors < tolerance) + 1) / (RANDOM_PAIR_COUNT + 2)))
        return delta, -delta / tolerance

    feature_errors = ((differences**2).sum(1) for differences in sample_differences(feature_pairs))
    delta_v, alpha_f = fit_delta_and_alpha(*feature_errors)
    true_errors, random_errors = map(_compute_relation_errors, sample_differences(relation_pairs))
    weights = 1 / np.quantile(true_errors, config.calibration_recall, axis=0)
    delta_e, alpha = fit_delta_and_alpha(true_errors @ weights, random_errors @ weights)
    alpha_x, alpha_sigma, alpha_phi = (alpha * weights).tolist()
    return EnergyParameters(delta_v, delta_e, alpha_f, alpha_sigma, alpha_x, alpha_phi)


def _compute_relation_errors(differences: Floats) -> Floats:
    """Return equation 9's squared distance, scale and heading terms (n, 3), from (n, 4)."""
    heading_errors = (differences[:, 2:] + np.pi) % (2 * np.pi) - np.pi
    return np.column_stack([differences[:, :2] ** 2, (heading_errors**2).sum(1)])


def _collect_correspondences(
    image: LazyImage, angles: Floats, codebook: Codebook, config: GraphConfig
) -> tuple[Floats, Floats]:
    """Warp `image` by the rotation and skew `angles` (2,), and pair up the two sets of points.

    Returns:
        Corresponding features (n, 2, feature_size) and relations (m, 2, 4).
    """
    pixel_count = min(SPARSE_KEYPOINTS.min_pixels, image.width * image.height)
    width, height = image.compute_size_for_area(pixel_count)
    pixels = image.load(width, height)
    a, b = config.calibration_scale * np.exp(1j * angles) * [1, config.calibration_skew]
    center = complex(width, height) / 2
    transform = np.array([a, b, center - a * center - b * center.conjugate()])
    blurred = cv2.GaussianBlur(pixels, (0, 0), 0.7)
    original, warped = (
        build_points(
            extract_keypoints(open_image(view, image.name), Cache()),
            codebook,
            config.neighbor_count,
        )
        for view in (pixels, cv2.warpAffine(blurred, to_matrix(transform), (width, height)))
    )
    expected_frames = transform_frames(transform[None], original.frames[None])[0]
    matches = _match_frames(expected_frames, warped.frames)
    matched = np.flatnonzero(matches >= 0)
    features = np.stack([original.features[matched], warped.features[matches[matched]]], axis=1)
    edges = [
        (m, n) for m in matched.tolist() for n in original.neighbor_indices[m] if matches[n] >= 0
    ]
    relations = np.array(
        [
            (
                compute_relation(original.frames, m, int(n)),
                compute_relation(warped.frames, matches[m], matches[n]),
            )
            for m, n in edges[:: 1 + len(edges) // MAX_EDGES_PER_IMAGE]
        ]
    ).reshape(-1, 2, 4)
    return features.astype(np.float32), relations[relations[:, 0, 0] > MIN_EDGE_LENGTH]


def _match_frames(expected: Floats, observed: Floats) -> Ints:
    """Return, per row of `expected`, a row of `observed` with a similar frame, or -1."""
    x, y, sigma, angle = expected.T[:, :, None]
    m, n = np.nonzero(np.hypot(x - observed[:, 0], y - observed[:, 1]) < sigma)
    is_similar = np.abs(np.log(sigma[m, 0] / observed[n, 2])) < 0.35
    is_similar &= np.cos(angle[m, 0] - observed[n, 3]) > np.cos(0.5)
    matches = np.full(len(expected), -1)
    matches[m[is_similar]] = n[is_similar]
    return matches
