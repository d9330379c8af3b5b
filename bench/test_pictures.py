"""Pictures, from the call to the written file, against the matplotlib that one would write."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import trigrad
from trigrad import plot
from trigrad.text import duration
from trigrad.timing.clock import timed

MILLION = 1_000_000
SECONDS = 10  # the most that a million rows may take
HOMEMADE = {
    "hist2d": lambda ax, x, y: ax.hist2d(x, y, bins=(150, 110), norm="log"),
    "plot": lambda ax, x, y: ax.plot(x, y, "."),
    "hexbin": lambda ax, x, y: ax.hexbin(x, y, mincnt=1, bins="log"),
}


def data(rows, columns, loss="squared"):
    random = np.random.default_rng(rows + columns)
    X = random.normal(3, 2, (rows, columns))
    y = (X - 3).mean(axis=1) + random.logistic(size=rows)
    return X, y if loss == "squared" else 1.0 * (y > 0)


def is_picture(path):
    with Image.open(path) as image:
        return len(image.convert("L").getcolors()) > 20


@pytest.mark.parametrize("columns", [1, 20])
def test_fit_of_a_million_rows(race, tmp_path, columns):
    X, y = data(MILLION, columns)
    result, path = trigrad.fit(X, y), tmp_path / "fit.png"

    def homemade(draw):
        fitted = X @ result.coef + result.intercept
        across = X[:, 0] if columns == 1 else fitted
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        for ax, up in zip(figure.subplots(1, 2), (y, y - fitted), strict=True):
            draw(ax, across, up)
        figure.savefig(path)

    peers = {name: lambda draw=draw: homemade(draw) for name, draw in HOMEMADE.items()}
    race(lambda: plot.save(plot.fit(result, X, y), path), peers, lambda _: is_picture(path), 2)


def test_animation(race, tmp_path):
    (X, y), path, steps = data(1000, 1), tmp_path / "line.gif", range(40)
    options = {"learning_rate": 0.1, "max_steps": steps[-1], "tol": 0}

    def homemade():
        run = trigrad.fit(X, y, **options)
        figure = Figure(figsize=(8.4, 3.4))
        FigureCanvasAgg(figure)
        left, right = figure.subplots(1, 2)
        ends = np.array([X.min(), X.max()])
        _, line = left.plot(X, y, ".", ends, 0 * ends)
        _, dot = right.plot(run.history, "-", [0], run.history[:1], "o")

        def show(step):
            line.set_ydata(run.path[step, 0] + run.path[step, 1] * ends)
            dot.set_data([step], [run.history[step]])
            left.set_title(f"step {step}")

        FuncAnimation(figure, show, steps).save(path, PillowWriter())

    def ours():
        plot.animation(X, y, path=path, at=steps, **options)

    race(ours, {"FuncAnimation": homemade}, lambda _: Image.open(path).n_frames == len(steps), 2)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("picture", [plot.contours, plot.bowl, plot.steps, plot.rates])
def test_descent_on_a_million_rows(benchmark, record, tmp_path, picture, loss):
    (X, y), path = data(MILLION, 1, loss), tmp_path / "descent.png"
    benchmark.pedantic(lambda: plot.save(picture(X, y, loss=loss), path), rounds=1)
    seconds = benchmark.stats.stats.median
    record(duration(seconds), duration(SECONDS), seconds < SECONDS and is_picture(path))


def test_command_on_a_million_rows(record, tmp_path):
    X, y = data(MILLION, 1)
    pd.DataFrame({"x": X[:, 0], "y": y}).to_csv(tmp_path / "rows.csv", index=False)
    words = [sys.executable, "-m", "trigrad", "plot", "fit", "rows.csv", "-o", "fit.png"]
    seconds = timed(lambda: subprocess.run(words, cwd=tmp_path, check=True))[1]
    met = seconds < SECONDS and is_picture(tmp_path / "fit.png")
    record(duration(seconds), duration(SECONDS), met)
