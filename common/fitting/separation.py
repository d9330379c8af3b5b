"""Telling when no finite parameters are best, because some rows can be fitted ever better."""

from __future__ import annotations

import numpy as np

from trigrad.chunks import chunk_rows, spans
from trigrad.fitting.factor import EPSILON, Factor, NoWeight, Request, factorize
from trigrad.interface import Backend, Block, Floats
from trigrad.losses import Loss
from trigrad.reading.rows import Rows


def is_separated(
    rows: Rows, backend: Backend, loss: Loss, params: Floats, survey: Factor, request: Request
) -> bool:
    """For loaded rows, at parameters from which the loss has stopped falling.

    A row is settled once its target, at an end of the loss's range, is predicted almost exactly.
    The fit is separated if the other rows do not determine the parameters.
    """
    if request.ridge:  # it holds the coefficients, but not the intercept
        return bool(
            request.intercept and not survey.spread[-1] and survey.centre[-1] in loss.targets
        )
    near = EPSILON[backend.dtype] ** 0.55

    def unsettled(block: Block) -> Block:
        X, y, weight, _ = block = block.on_host()
        chunks = spans(0, len(y), chunk_rows(X.shape[1]))
        predicted = loss.predict(np.concatenate([X[c] @ params[1:] for c in chunks]) + params[0])
        settled = np.isin(y, loss.targets) & (np.abs(predicted - y) < near)
        return block._replace(weight=np.where(settled, 0.0, 1.0 if weight is None else weight))

    # Shifted by one of their own values, columns that are constant on these rows become exactly 0.
    request = request._replace(shift=None)
    try:
        return factorize(rows.mapped(unsettled), backend, request).rank < survey.rank
    except NoWeight:
        return True
