"""Silent faults and spikes in the report."""

import torch
from playwright.sync_api import expect
from programs.silent import gradients, spikes
from report_support import data_of, report_of

import opscope


def report_on(program, run):
    torch.manual_seed(0)
    with opscope.record(run):
        program(True)
    return report_of(run)


def test_the_page_opens_at_the_step_of_a_suspected_spike(run, visit):
    file = report_on(spikes.root_near_zero, run)
    assert data_of(file)["processes"][0]["step"] == 9
    page = visit(file)
    expect(page.locator("h1")).to_contain_text("Suspicious: The gradient norm leapt")
    expect(page.locator(".verdict.unsure .suspicion .blamed")).to_contain_text("gap.sqrt()")
    expect(page.get_by_role("button", name="Show in the graph")).to_be_visible()


def test_a_finding_shows_its_parameters_and_the_other_line(run, visit):
    verdict = visit(report_on(gradients.never_cleared, run)).locator(".verdict.found")
    expect(verdict.locator("h1")).to_have_text("The gradients are not cleared after an update, from step 1")
    expect(verdict.locator(".finding")).to_contain_text("0.weight, 0.bias, 2.weight, 2.bias")
    expect(verdict.locator(".finding")).to_contain_text("The update is at")
