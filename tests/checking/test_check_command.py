"""`trigrad check` on scripts as tutorials write them."""

import json
import shlex
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trigrad
from trigrad.checking.script import load_script

TUTORIAL = """
import numpy as np
import matplotlib.pyplot as plt
from course_utilities import plot_everything
%matplotlib inline

x_train = np.array([1.0, 2.0, 3.5])
y_train = np.array([300.0, 500.0, 700.0])
plt.scatter(x_train, y_train)
plt.show()

def compute_cost(x, y, w, b):
    print("computing")
    return sum((w * x[i] + b - y[i]) ** 2 for i in range(len(x))) / (2 * len(x))

def compute_gradient(x, y, w, b):
    dj_dw = np.mean((w * x + b - y) * x)
    dj_db = np.mean(w * x + b - y)
    return dj_db, dj_dw

def gradient_descent(x, y, w_in, b_in, alpha):
    open("trained", "w")
    while True:
        db, dw = compute_gradient(x, y, w_in, b_in)
        w_in = w_in - alpha * dw

w_init = 0
b_init = 0
w, b = gradient_descent(x_train, y_train, w_init, b_init, 0.01)
x_train = np.linspace(0, w, 100)
"""
MATRIX = """
import numpy as np

def loss(theta, X, y, lam=0.0):
    return np.mean((X @ theta - y) ** 2) + lam * theta @ theta

def gradient(t, A, b, lam=0.0):
    return 2 * A.T @ (A @ t - b) / len(b) + lam * t
"""
MAIN = """
def main():
    rows = []
    for line in open("points.txt"):
        rows.append([float(word) for word in line.split(",")])
    data = np.array(rows)
    X, y = data[:, :-1], data[:, -1]
    theta = np.zeros(X.shape[1])
    for step in range(10**12):
        theta -= 0.01 * gradient(theta, X, y)

if __name__ == "__main__":
    main()
"""
INLINE = """
w, b, lr = 0.0, 0.0, 0.01
for epoch in range(10**12):
    w -= lr * (w + b - 3)
    b = b - lr * (w + b - 3)
"""
CLASS = """
class Model:
    def __init__(self):
        self.w, self.total = 1.0, 0.0
    def step(self):
        self.total += 2 * self.w
        return self.total, self.w**2
    def fit(self):
        while True:
            self.w -= self.step()[0]

model = Model()
model.fit()
"""
POINTS = "1,2,3\n2,1,5\n4,4,1\n0.5,3,2\n"


def written(text, name="script.py", encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding)
    return name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_tutorial_is_checked_without_its_training_or_its_plots(run, encoding):
    result = run("check", written(TUTORIAL, encoding=encoding), "--json")
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (0, "correct")
    assert not Path("trained").exists()


def test_a_wrong_gradient_exits_with_1_and_can_be_drawn(run):
    script = written(TUTORIAL.replace("/ (2 * len(x))", "/ len(x)"))
    result = run("check", script, "--at", "w=1,b=-2", "--plot", "out.png")
    assert result.exit_code == 1
    assert "a missing factor 2?" in result.stdout
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_a_random_loss_exits_with_3(run):
    script = written("import random\nloss = lambda w: w * random.random()\ngrad = lambda w: 1")
    assert run("check", script, "--at", "2").exit_code == 3


def test_data_built_in_main_from_a_file_beside_the_script(run):
    written(POINTS, "course/points.txt")
    script = written(MATRIX + MAIN, "course/fit.py")
    assert run("check", script).exit_code == 0
    assert run("check", script, "--args", "lam=0.5").exit_code == 1


@pytest.mark.parametrize(
    "at", ["theta=0", "1,2", "theta=[1,-2e-3]", "theta=np.zeros(2)", "randn(2)"]
)
def test_data_from_a_table(run, at):
    result = run("check", written(MATRIX), "--data", written(POINTS, "points.csv"), "--at", at)
    assert result.exit_code == 0


def test_one_function_whose_arguments_come_from_a_call_of_minimize(run):
    script = """
import numpy as np
from scipy.optimize import minimize
def cost(x, A, b):
    loss, grad = np.sum((A @ x - b) ** 2), 2 * A.T @ (A @ x - b)
    return loss, grad
minimize(cost, np.zeros(2), args=(np.ones((3, 2)), np.arange(3)), jac=True)
"""
    assert run("check", written(script)).exit_code == 0


def test_a_method(run):
    result = run("check", written(CLASS) + ":model.step", "--wrt", "w", "--returns", "w,loss")
    assert "stateful" in result.stdout


def test_bounds(run):
    script = written("f = lambda s: abs(s)\ndf = lambda s: 1")
    assert run("check", script, "--at", "s=1").exit_code == 1
    assert run("check", script, "--at", "s=1", "--bounds", "0,None").exit_code == 0


def test_unclear_functions_are_listed_with_a_command_that_works(run):
    result = run(
        "check", written("x = 2.0\ndef a(x): return x**2\ndef b(x): return 2*x", "my file.py")
    )
    assert result.exit_code == 2
    assert "a(x) and b(x)" in result.stderr
    assert run(*shlex.split(result.stderr.splitlines()[-1])[1:]).exit_code == 0


def test_an_unclear_point_is_asked_for(run):
    result = run("check", written(MATRIX))
    assert result.exit_code == 2
    assert (
        "trigrad check script.py:loss:gradient --at theta=0 --args X=NAME,y=NAME" in result.stderr
    )


def test_an_inline_gradient_gets_a_template(run):
    result = run("check", written(INLINE))
    assert result.exit_code == 2
    assert "def gradient(w, b, x, y):" in result.stderr


@pytest.mark.parametrize(
    ("source", "spec", "words"),
    [
        ("def f(:", "script.py", "as Python"),
        ("", "absent.py", "No such file"),
        ("", "script.py", "no functions"),
        (MATRIX, "script.py:loss:gradeint", "Did you mean 'gradient'"),
        (MATRIX + "X = y = theta = 1 / 0", "script.py", "ZeroDivisionError"),
        (MATRIX + "X = y = theta = input()", "script.py", "EOFError"),
        (MATRIX + "import sys\nX = y = theta = sys.exit()", "script.py", "SystemExit"),
    ],
)
def test_what_cannot_be_loaded_is_one_clear_error(run, source, spec, words):
    written(source)
    result = run("check", spec)
    assert result.exit_code == 2
    assert words in result.stderr


fuzzing = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
WORDS = ["w", "b", "=", ",", "0", "-1.5", "[", "]", "(", ")", "*", "/", "zeros(", "1e999", "9" * 12]
WORDS += ["w=", "b=0", "x_train", "**", "'", "None", "\0", "\n", "np.", "{", "}", ":", "#", "pi"]


@fuzzing
@given(st.lists(st.sampled_from(WORDS), max_size=9).map("".join) | st.text(max_size=12))
def test_any_point_is_read_or_refused(text):
    try:
        loaded = load_script(written(TUTORIAL), at=text)
    except trigrad.InputError:
        return
    assert loaded.at


LINES = (TUTORIAL + MATRIX + INLINE + CLASS).splitlines()


@fuzzing
@given(st.sets(st.integers(0, len(LINES) - 1), max_size=12), st.binary(max_size=3))
def test_any_damaged_script_is_loaded_or_refused(dropped, junk):
    kept = [line for place, line in enumerate(LINES) if place not in dropped]
    Path("script.py").write_bytes("\n".join(kept).encode() + b"\n#" + junk)
    try:
        loaded = load_script("script.py:compute_cost:compute_gradient")
    except trigrad.InputError:
        return
    assert callable(loaded.loss) and callable(loaded.grad)
