"""The later routing algorithms as float64 loops over one sample, sharing no code with the library.

A vote is `votes[child, parent]`. A child is any key, and a parent is (position, type). Only the
pairs that are wired together have an entry, so "every parent that sees it" needs no windows.
"""

import math
from itertools import product

import torch
from torch.nn.functional import logsigmoid

from tests.reference import squash


def vote(pose, transform):
    """A vector times a matrix, or a square matrix, read row by row, times another."""
    rows = pose.split(len(transform))
    return torch.cat([row @ transform for row in rows])


def conv_votes(poses, weight, size, stride, padding):
    """Poses [rows,columns,types,D], weight [I,·,J,·]. Also each vote's input number."""
    rows, columns, types, dim = poses.shape
    tops, lefts = (range(-padding, n + padding - size + 1, stride) for n in (rows, columns))
    votes, numbers = {}, {}
    for top, left, j in product(tops, lefts, range(weight.shape[2])):
        for i, (y, x, t) in enumerate(product(range(size), range(size), range(types))):
            child = top + y, left + x, t
            inside = 0 <= child[0] < rows and 0 <= child[1] < columns
            pose = poses[child] if inside else poses.new_zeros(dim)
            votes[child, ((top, left), j)] = vote(pose, weight[i, :, j])
            numbers[child, ((top, left), j)] = i
    return votes, numbers


def class_votes(poses, weight, shared, coordinates, entries):
    rows, columns, types, _ = poses.shape
    votes, numbers = {}, {}
    for i, (y, x, t) in enumerate(product(range(rows), range(columns), range(types))):
        for j in range(weight.shape[2]):
            cast = vote(poses[y, x, t], weight[t if shared else i, :, j])
            place = torch.zeros_like(cast)
            place[entries[0]] = coordinates * ((y + 0.5) / rows - 0.5)
            place[entries[1]] = coordinates * ((x + 0.5) / columns - 0.5)
            votes[(y, x, t), (None, j)], numbers[(y, x, t), (None, j)] = cast + place, i
    return votes, numbers


def _parents(votes):
    """Each parent's children."""
    found = {}
    for child, parent in votes:
        found.setdefault(parent, []).append(child)
    return found


def _softmax(agreement, across=True):
    """Over all the parents that see a child, or over those at one position."""
    groups = {}
    for child, parent in agreement:
        groups.setdefault((child, across or parent[0]), []).append((child, parent))
    coupling = {}
    for keys in groups.values():
        peak = max(agreement[key].item() for key in keys)
        total = sum((agreement[key] - peak).exp() for key in keys)
        coupling |= {key: (agreement[key] - peak).exp() / total for key in keys}
    return coupling


def _zeros(votes):
    return dict.fromkeys(votes, torch.tensor(0.0, dtype=torch.float64))


def em(votes, a, beta_u, beta_a, iterations=3, mass_factor=1.0):
    """Each parent's μ and z."""
    c = _softmax(_zeros(votes))
    for t in range(1, iterations + 1):
        result, agreement = {}, {}
        for j, children in _parents(votes).items():
            r = {i: c[i, j] * a(i) for i in children}
            m = sum(r.values())
            mu = sum(r[i] * votes[i, j] for i in children) / m
            var = sum(r[i] * (votes[i, j] - mu) ** 2 for i in children) / m + 0.0005
            cost = mass_factor * m * (beta_u[j[1]] + var.log() / 2).sum()
            z = 0.01 * (1 - 0.95**t) * (beta_a[j[1]] - cost)
            result[j] = mu, z
            for i in children:
                terms = (2 * math.pi * var).log() + (votes[i, j] - mu) ** 2 / var
                agreement[i, j] = logsigmoid(z) - terms.sum() / 2
        c = _softmax(agreement)
    return result


def vb(votes, a, iterations=3):
    """Each parent's μ and z, before the batch norm."""
    c, parents = _softmax(_zeros(votes)), _parents(votes)
    size, log_two_pi = len(next(iter(votes.values()))), math.log(2 * math.pi)
    for _ in range(iterations):
        r = {(i, j): c[i, j] * a(i) for i, j in votes}
        m = {j: sum(r[i, j] for i in children) for j, children in parents.items()}
        result, agreement = {}, {}
        for j, children in parents.items():
            kappa, nu = 1 + m[j], size + 1 + m[j]
            mu = sum(r[i, j] * votes[i, j] for i in children) / kappa
            s = 1 + mu**2 + sum(r[i, j] * (votes[i, j] - mu) ** 2 for i in children)
            p = kappa.digamma() - sum(1 + m[k] for k in parents if k[0] == j[0]).digamma()
            ell = sum(((nu - e) / 2).digamma() + math.log(2) - s[e].log() for e in range(size))
            result[j] = mu, -p.exp() * (size * log_two_pi + size - ell) / 2
            for i in children:
                distance = nu * ((votes[i, j] - mu) ** 2 / s).sum()
                agreement[i, j] = p + ell / 2 - (size * log_two_pi + size / kappa + distance) / 2
        c = _softmax(agreement)
    return result


def self_routing(votes, numbers, u, a, weight, bias):
    """Each parent's pose and activation."""
    logits = {(i, j): u(i) @ weight[n, :, j[1]] + bias[n, j[1]] for (i, j), n in numbers.items()}
    c, result = _softmax(logits, across=False), {}
    for j, children in _parents(votes).items():
        mass = sum(c[i, j] * a(i) for i in children)
        pose = sum(c[i, j] * a(i) * votes[i, j] for i in children) / mass
        result[j] = pose, mass / sum(a(i) for i in children)
    return result


def attention_iteration(votes, before, scale, shift):
    """Each parent's pose after one iteration of inverted attention. `before` may be None."""
    agreement = _zeros(votes)
    if before is not None:
        agreement = {(i, j): v @ before[j] / math.sqrt(len(v)) for (i, j), v in votes.items()}
    c, result = _softmax(agreement, across=False), {}
    for j, children in _parents(votes).items():
        s = sum(c[i, j] * votes[i, j] for i in children)
        s = s - s.mean()
        result[j] = scale * s / ((s * s).mean() + 1e-5).sqrt() + shift
    return result


def dynamic(votes, logits=None, iterations=3):
    """Each parent's capsule. One iteration from random logits is random routing."""
    b = logits or _zeros(votes)
    for _ in range(iterations):
        c = _softmax(b)
        v = {
            j: squash(sum(c[i, j] * votes[i, j] for i in c_j)) for j, c_j in _parents(votes).items()
        }
        b = {(i, j): b[i, j] + votes[i, j] @ v[j] for i, j in votes}
    return v
