"""Appendix B: the greedy search for a graph's instances. Step numbers are those of Algorithm 1.

i and j index vertices, m and n points, and a and b associations. Association
`i * MAX_CANDIDATES + k` pairs vertex i with its k-th candidate point.

Departures: candidates and links are bounded, and two points can be linked if either is in the
other's neighborhood.
"""

import numpy as np
from numba import njit

from dipinto.core.arrays import Floats, Ints, Mask
from dipinto.learners.graph.appearance_model import Graph, Instances
from dipinto.learners.graph.energy import (
    EnergyParameters,
    compute_edge_energy,
    compute_squared_distance,
    compute_vertex_energy,
)
from dipinto.learners.graph.image_representation import InterestPoints

# These bound the time on repetitive textures, where every point matches every vertex.
MAX_CANDIDATES = 16  # points per vertex
MAX_LINKS = 8192
MAX_INDEX_SIZE = 2**15  # the inverted index stores its clusters and entries as int16


def detect_instances(
    graph: Graph,
    points: InterestPoints,
    image_indices: Ints,
    energy: EnergyParameters,
    max_instances: int,
) -> Instances:
    """Return up to `max_instances` instances in each of `image_indices`, with no threshold."""
    return Instances(*_search_images(graph, points, image_indices, energy, max_instances))


@njit(cache=True, nogil=True, fastmath=True)
def _search_images(
    graph: Graph, points: InterestPoints, image_indices: Ints, energy: EnergyParameters,
    max_instances: int,
) -> tuple[Floats, Ints, Ints]:  # fmt: skip
    vertex_count, capacity = len(graph.features), len(image_indices) * max_instances
    strengths, anchor_indices = np.empty(capacity), np.empty(capacity, np.int64)
    matches = np.empty((capacity, vertex_count), np.int32)
    first_entries, next_entries = _build_inverted_index(graph.cluster_indices)
    edge_offsets = np.zeros(vertex_count + 1, np.int64)
    for edge in range(len(graph.edges)):
        edge_offsets[graph.edges[edge, 0] + 1] += 1
    for i in range(vertex_count):
        edge_offsets[i + 1] += edge_offsets[i]
    candidate_counts = np.empty(vertex_count, np.int64)
    candidates = np.empty(vertex_count * MAX_CANDIDATES, np.int64)  # each association's point
    vertex_energies = np.empty(vertex_count * MAX_CANDIDATES)
    links, link_energies = np.empty((MAX_LINKS, 2), np.int64), np.empty(MAX_LINKS)
    count = 0
    for image_index in image_indices:
        start, end = points.image_offsets[image_index], points.image_offsets[image_index + 1]
        _find_associations(
            graph, points, start, end, energy, first_entries, next_entries,
            candidate_counts, candidates, vertex_energies,
        )  # fmt: skip
        link_count = _find_links(
            graph, points, energy, candidate_counts, candidates, links, link_energies
        )
        is_used = np.zeros(end - start, np.bool_)  # by location index
        for _ in range(max_instances if link_count else 0):
            total_energy, anchor_indices[count] = _grow_instance(
                graph, points, start, energy, edge_offsets, candidate_counts, candidates,
                vertex_energies, links[:link_count], link_energies, is_used, matches[count],
            )  # fmt: skip
            if total_energy == 0:
                break
            strengths[count] = -total_energy
            count += 1
    return strengths[:count], anchor_indices[:count], matches[:count]


@njit(cache=True, nogil=True)
def _build_inverted_index(cluster_indices: Ints) -> tuple[Ints, Ints]:
    """Return a linked list per cluster of the flat entries of `cluster_indices` that hold it."""
    first_entries = np.full(MAX_INDEX_SIZE, -1, np.int16)
    next_entries = np.empty(cluster_indices.size, np.int16)
    for entry, cluster_index in enumerate(cluster_indices.flat):
        next_entries[entry], first_entries[cluster_index] = first_entries[cluster_index], entry
    return first_entries, next_entries


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _find_associations(
    graph: Graph, points: InterestPoints, start: int, end: int, energy: EnergyParameters,
    first_entries: Ints, next_entries: Ints,
    candidate_counts: Ints, candidates: Ints, vertex_energies: Floats,
) -> None:  # fmt: skip
    """Step 1: fill the last three arguments, from the points in [start, end)."""
    vertex_features, point_features = graph.features, points.features
    vertex_colors, point_colors = graph.colors, points.colors
    point_clusters, clusters_per_vertex = points.cluster_indices, graph.cluster_indices.shape[1]
    candidate_counts[:] = 0
    for m in range(start, end):
        entry = first_entries[point_clusters[m]]
        while entry >= 0:
            i, entry = entry // clusters_per_vertex, next_entries[entry]
            h = compute_vertex_energy(energy, vertex_features, i, point_features, m)
            if h < 0 and graph.alpha_color > 0:
                for k in range(3):
                    h += graph.alpha_color * (vertex_colors[i, k] - point_colors[m, k]) ** 2
            if h >= 0:
                continue
            a = i * MAX_CANDIDATES + candidate_counts[i]
            if candidate_counts[i] < MAX_CANDIDATES:
                candidate_counts[i] += 1
            else:  # replace the candidate with the highest energy
                a = i * MAX_CANDIDATES
                for b in range(a, a + MAX_CANDIDATES):
                    a = b if vertex_energies[b] > vertex_energies[a] else a
                if vertex_energies[a] <= h:
                    continue
            candidates[a], vertex_energies[a] = m, h


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _find_links(
    graph: Graph, points: InterestPoints, energy: EnergyParameters,
    candidate_counts: Ints, candidates: Ints, links: Ints, link_energies: Floats,
) -> int:  # fmt: skip
    """Step 2: fill `links` with the association pairs that match an edge. Return their count."""
    frames, squared_radii = points.frames, points.squared_radii
    edges, relations = graph.edges, graph.relations
    count = 0
    for e in range(len(edges)):
        i, j = edges[e, 0], edges[e, 1]
        if i > j or candidate_counts[i] * candidate_counts[j] == 0:
            continue
        expected = (relations[e, 0], relations[e, 1], relations[e, 2], relations[e, 3])
        for a in range(i * MAX_CANDIDATES, i * MAX_CANDIDATES + candidate_counts[i]):
            for b in range(j * MAX_CANDIDATES, j * MAX_CANDIDATES + candidate_counts[j]):
                m, n = candidates[a], candidates[b]
                limit = max(squared_radii[m], squared_radii[n])
                if 0 < compute_squared_distance(frames, m, n) <= limit and count < MAX_LINKS:
                    h = compute_edge_energy(energy, expected, frames, m, n, 0.0)
                    if h < 0:
                        links[count, 0], links[count, 1], link_energies[count] = a, b, h
                        count += 1
    return count


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _grow_instance(
    graph: Graph, points: InterestPoints, start: int, energy: EnergyParameters, edge_offsets: Ints,
    candidate_counts: Ints, candidates: Ints, vertex_energies: Floats,
    links: Ints, link_energies: Floats, is_used: Mask, matches: Ints,
) -> tuple[float, int]:  # fmt: skip
    """Steps 3 to 10: fill `matches` (vertices,) from unused points. Return H and the anchor."""
    frames, locations, neighbors = points.frames, points.location_indices, points.neighbor_indices
    squared_radii, edges, relations = points.squared_radii, graph.edges, graph.relations
    matches[:] = -1
    energy_changes = vertex_energies.copy()  # in H, if an association were added
    is_neighbor = np.zeros(len(is_used), np.bool_)  # of a matched point, by local index
    adjacent, adjacent_count = np.empty(len(candidates), np.int64), 0  # A_adj, pruned lazily
    is_adjacent = np.zeros(len(candidates), np.bool_)
    total_energy, anchor, pending = 0.0, -1, -1
    while True:
        selected, pending = pending, -1
        if selected < 0:  # steps 4 to 7
            best_change, free_count = 0.0, 0
            for k in range(adjacent_count):
                a = adjacent[k]
                if matches[a // MAX_CANDIDATES] < 0 and not is_used[locations[candidates[a]]]:
                    adjacent[free_count], free_count = a, free_count + 1
                    if energy_changes[a] < best_change:
                        best_change, selected = energy_changes[a], a
            adjacent_count = free_count
        if selected < 0:  # steps 3, 8 and 9
            best_change = 0.0
            for link in range(len(links)):
                a, b = links[link, 0], links[link, 1]
                if matches[a // MAX_CANDIDATES] >= 0 or matches[b // MAX_CANDIDATES] >= 0:
                    continue
                m, n = candidates[a], candidates[b]
                h = energy_changes[a] + energy_changes[b] + link_energies[link]
                if (
                    h < best_change
                    and not (is_used[locations[m]] or is_used[locations[n]])
                    and (anchor < 0 or (is_neighbor[m - start] and is_neighbor[n - start]))
                ):
                    best_change, selected, pending = h, a, b
        if selected < 0:
            return total_energy, anchor
        i, m = selected // MAX_CANDIDATES, candidates[selected]
        total_energy += energy_changes[selected]
        matches[i], is_used[locations[m]] = m, True
        anchor = m if anchor < 0 else anchor
        for k in range(neighbors.shape[1]):
            is_neighbor[neighbors[m, k]] = True
        for e in range(edge_offsets[i], edge_offsets[i + 1]):
            j = edges[e, 1]
            if matches[j] >= 0:
                continue
            expected = (relations[e, 0], relations[e, 1], relations[e, 2], relations[e, 3])
            for b in range(j * MAX_CANDIDATES, j * MAX_CANDIDATES + candidate_counts[j]):
                n = candidates[b]
                # A violated edge costs at most the reward of a perfect one.
                h = compute_edge_energy(energy, expected, frames, m, n, -energy.delta_e)
                energy_changes[b] += h
                if h < 0 and not is_adjacent[b]:
                    limit = max(squared_radii[m], squared_radii[n])
                    if 0 < compute_squared_distance(frames, m, n) <= limit:
                        adjacent[adjacent_count], is_adjacent[b] = b, True
                        adjacent_count += 1
