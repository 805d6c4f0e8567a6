"""The project's own lints, on small trees that break their rules."""

import runpy

import pytest
from support import REPOSITORY


def complaints(lint, root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    violations = runpy.run_path(str(REPOSITORY / "scripts" / f"{lint}.py"))["violations"]
    return "\n".join(violations(root))


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("src/analysis/flow/cuts.cpp", '"report/text.h"'),
        ("src/report/findings/memory.cpp", '"plan/format.h"'),
        ("src/report/text.cpp", '"report/html/page.h"'),
        ("src/record/recorder.cpp", "<ATen/ATen.h>"),
        ("src/trace/trace.cpp", '"../analysis/summary.h"'),
        ("include/opscope/adapter.h", '"base/error.h"'),
    ],
)
def test_an_include_from_a_forbidden_layer_is_refused(tmp_path, file, header):
    said = complaints("check_includes", tmp_path, {file: f"#include {header}\n"})
    assert f"{file}:1:" in said
    assert f"may not include {header[1:-1]}" in said


def test_a_cycle_among_the_subfolders_of_a_layer_is_refused(tmp_path):
    one_way = {
        "src/analysis/flow/a.h": '#include "analysis/graph/b.h"\n#include "analysis/flow/d.h"\n',
        "src/analysis/graph/b.h": '#include "analysis/c.h"\n#include "trace/trace.h"\n',
    }
    assert complaints("check_includes", tmp_path, one_way) == ""
    said = complaints("check_includes", tmp_path, {"src/analysis/c.h": '#include "analysis/flow/a.h"\n'})
    assert "cycle" in said
    assert all(file in said for file in ("flow/a.h:1", "graph/b.h:1", "analysis/c.h:1"))


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("src/record/a.cpp", 'constexpr auto kCopy = "aten::copy_";'),
        ("src/analysis/a.cpp", 'return meaning.name == "mul";'),
        ("src/analysis/a.cpp", 'return is_one_of(trace.name(op),\n  {"log2", "other"});'),
        ("src/import/a.cpp", 'constexpr std::string_view kCasts[] = {"_to_copy"};'),
        ("python/opscope/a.py", "if op is torch.ops.aten.mm.default:"),
    ],
)
def test_an_op_name_outside_the_tables_is_refused(tmp_path, file, code):
    assert f"{file}:" in complaints("check_op_names", tmp_path, {file: code})


def test_op_names_may_stand_in_the_table_in_comments_and_as_keys(tmp_path):
    files = {
        "src/ops/op_table.cpp": '{"c10d::send", "_to_copy"};',
        "src/report/a.cpp": '// name == "aten::add"\nJson json{{"name", name}, {"mean", mean}};',
    }
    assert complaints("check_op_names", tmp_path, files) == ""


def test_two_types_of_one_name_are_refused(tmp_path):
    def defined_in(namespace):
        return f"namespace {namespace}{{\nstruct Site {{\n}};\n}}  // namespace\n"

    files = {
        "src/a/a.h": defined_in("opscope "),
        "src/b/b.h": defined_in("opscope::plan "),
        "src/c.cpp": defined_in(""),
    }
    assert complaints("check_type_names", tmp_path, files | {"src/d.cpp": defined_in("")}) == ""
    said = complaints("check_type_names", tmp_path, {"src/e/e.h": defined_in("opscope ")})
    assert "e/e.h:2: opscope::Site is also defined in" in said
