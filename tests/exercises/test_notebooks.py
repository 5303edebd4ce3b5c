import re

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import robfit as rf
from robfit.exercises import SelfCheck, WrongAnswer, names, unpack

# For each exercise, plausible slips: the task, a piece of the solution, what a student writes, and the hint.
SLIPS = {
    "01": [(2, "shift = -ols", "shift = ols", "doubles"), (3, "rmse[label]) ** 2", "rmse[label])", "roots")],
    "02": [(1, "residual / (1 - h)", "residual", "HC0"), (2, "~ log(income)", "~ income", "log of both sides")],
    "03": [(1, "np.sqrt(variance)", "variance", "tails"), (3, "(1 / latent).mean()", "1 / latent.mean()", "one over")],
    "04": [(2, "np.sqrt(np.mean(w", "(np.mean(w", "squared")],
    "05": [(1, "[(None, None)] * p", "[(0, None)] * p", "free of bounds")],
    "06": [(1, "(q - (r < 0))", "(1 - q - (r < 0))", "swapped")],
    "07": [(1, "expon(scale=2)", "expon(scale=0.5)", "rate"), (2, " / prior.sf(1)", "", "Truncation")],
    "08": [(1, "draws.size / tau", "draws.size", "independent")],
    "09": [(1, "special.logsumexp(-log_lik, axis=0)", "np.log(np.exp(-log_lik).sum(axis=0))", "overflow")],
    "10": [(3, "x[-5:] += 10", "x[-5:] += 10; y[-5:] += 20", "good leverage")],
    "11": [(2, "stats.norm(0, 0.5)", "stats.norm(0, 0.25)", "standard deviation")],
    "12": [(1, "np.logaddexp(z, -z)", "np.log(np.exp(z) + np.exp(-z))", "overflows")],
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    unpack(folder := tmp_path_factory.mktemp("course"))
    return folder


def read(folder, name):
    return nbformat.read(folder / f"{name}.ipynb", as_version=4)


def is_check(cell):
    return re.fullmatch(r"check\(\d+\)", cell.source)


def run(notebook, folder):
    """Run every cell in a kernel of its own, and return each cell with the errors that it raised."""
    NotebookClient(notebook, timeout=60, allow_errors=True, resources={"metadata": {"path": folder}}).execute()
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [(cell, [output for output in cell.outputs if output.output_type == "error"]) for cell in code]


@pytest.mark.parametrize("name", names())
def test_the_student_sees_tasks_and_questions_but_no_answers(course, name):
    blank, solved = read(course, name), read(course / "solutions", name)
    nbformat.validate(blank)
    student, teacher = ("\n".join(cell.source for cell in notebook.cells) for notebook in (blank, solved))
    assert all(part in student for part in ("**Goal.**", "## Theory", "## Task 3", "**Question 2.**"))
    assert not re.search(r"SOLUTION|CHECK|\bmatch\(|\bexpect\(", student + teacher)
    assert not re.search(r"(?m)^>|\*\*Answer", student)
    assert student.count("**Question") == student.count("*Your answer:*") == teacher.count("**Answer.**")
    assert student.count("## Task") == len([cell for cell in blank.cells if is_check(cell)])
    for cell in blank.cells:
        if cell.cell_type == "code":
            compile(cell.source, name, "exec")


def test_unpack_never_writes_over_a_file(tmp_path):
    first, second = (tmp_path / f"{name}.ipynb" for name in names()[:2])
    first.write_text("my work")
    second.symlink_to(tmp_path / "elsewhere")
    written = unpack(tmp_path)
    assert first.read_text() == "my work"
    assert not (tmp_path / "elsewhere").exists()
    assert set(written) == set(tmp_path.rglob("*.ipynb")) - {first, second}
    assert len(written) == 22


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(rf.RobfitError, match=r"cannot write the exercises to .*taken"):
        unpack(tmp_path / "taken")


@pytest.mark.parametrize(
    ("variables", "task", "message"),
    [
        ({}, 1, "Run the cells above first"),
        ({}, 4, "checks 1 to 3"),
        ({"ols": lambda x, y: None}, 1, "no answer yet"),
        ({"ols": lambda x, y: 1.0}, 1, r"array of shape \(2,\)"),
        ({"ols": lambda x, y: x[9]}, 1, "raised IndexError"),
    ],
)
def test_a_check_explains_an_answer_that_it_cannot_judge(variables, task, message):
    with pytest.raises(rf.RobfitError, match=message):
        SelfCheck(names()[0], {"np": np} | variables)(task)


@pytest.mark.exercises
@pytest.mark.parametrize("name", names())
def test_the_solution_runs_and_its_checks_catch_slips(course, name):
    notebook = read(course / "solutions", name)
    solution = [cell for cell in notebook.cells if cell.cell_type == "code"]
    # After the solution, the kernel redefines an answer wrongly and checks it again, as a student would.
    for task, right, wrong, _ in SLIPS[name[:2]]:
        (answer,) = (cell.source for cell in solution if right in cell.source)
        notebook.cells += map(nbformat.v4.new_code_cell, [answer.replace(right, wrong), f"check({task})", answer])
    results = run(notebook, course)
    for cell, errors in results[: len(solution)]:
        assert not errors, cell.source
        printed = "".join(output.get("text", "") for output in cell.outputs)
        assert "Warning" not in printed
        assert not is_check(cell) or printed.endswith("correct.\n")
    for (_, errors), (*_, hint) in zip(results[len(solution) + 1 :: 3], SLIPS[name[:2]], strict=True):
        assert [(error.ename, hint in error.evalue) for error in errors] == [(WrongAnswer.__name__, True)], errors


@pytest.mark.exercises
@pytest.mark.parametrize("name", names())
def test_every_check_fails_on_the_blank_version(course, name):
    notebook = read(course, name)
    results = run(notebook, course)
    assert not results[0][1]
    checks = [errors for cell, errors in results if is_check(cell)]
    assert [[error.ename for error in errors] for errors in checks] == [[WrongAnswer.__name__]] * 3
