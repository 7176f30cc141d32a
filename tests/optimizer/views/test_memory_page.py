import pytest

from regraft import estimate_memory
from support.browser import overflowing
from support.graphs import parse
from support.memory_graphs import training_step

CHAIN = """
    x = Placeholder() : f32[256]
    large = Tile(x, [8])
    small = GatherV2(large, [0,2,4,6], 0)
    y = Tile(small, [2])
"""


def page_of(module, title="model", **options):
    return estimate_memory(module, "y", **options).html(title)


def live(page):
    return page.locator("#live td:first-child").all_inner_texts()


def test_it_opens_at_the_peak_and_shows_the_live_set_of_any_step(show):
    page = show(page_of(parse(CHAIN), budget="8KiB"))
    assert live(page) == ["large", "x", "small"]
    assert page.inner_text("#moment").endswith("the peak: small")
    assert "does not fit" in page.inner_text("#verdict")
    page.focus("#step")
    page.keyboard.press("End")
    assert live(page) == ["x", "y", "small"]
    page.click("#plot", position={"x": 80, "y": 100})
    assert (live(page), page.inner_text("#moment")) == (["x"], "1.0 KiB alive at step 0")
    page.click("#to-peak")
    assert live(page) == ["large", "x", "small"]


def test_a_peak_narrower_than_a_pixel_is_drawn(show):
    lines = ["n0 = Placeholder() : f32[4]", *(f"n{n + 1} = Neg(n{n})" for n in range(3000))]
    page = show(page_of(parse("\n".join([*lines, "large = Tile(n3000, [1000])", "y = Sum(large, 0)"]))))
    top = page.evaluate("document.querySelector('.area').getBBox().y")
    assert top == pytest.approx(float(page.get_attribute(".peak", "cy")), abs=0.5)


def test_each_device_has_its_own_plot(show):
    module = parse('x = Placeholder() : f32[4] on "/cpu:0"\ny = Tile(x, [100]) on "/gpu:0"')
    page = show(page_of(module, devices=["/CPU:0", "/GPU:0"], method="classic"))
    assert live(page)[:2] == ["y:0", "Recv_x_0_on_/GPU_0:0"]
    assert "not an upper bound" in page.inner_text("#peak")
    page.get_by_role("button", name="/CPU:0").click()
    assert live(page) == ["x:0"]


def test_each_device_is_held_to_the_budget_and_has_an_address(show):
    module = parse("""
        x = Placeholder() : f32[256] on "/cpu:0"
        a = Tile(x, [4]) on "/cpu:0"
        b = Tile(a, [2]) on "/gpu:0"
        y = Sum(b, 0) on "/gpu:0"
    """)
    page = show(page_of(module, devices=["/CPU:0", "/GPU:0"], budget="8KiB"))

    def is_over_the_line():
        return float(page.get_attribute(".peak", "cy")) < float(page.get_attribute(".limit", "y1"))

    assert "optimize --budget" in page.inner_text("#verdict")
    assert is_over_the_line()
    page.get_by_role("button", name="CPU:0").click()
    assert not is_over_the_line()
    page.click("#plot", position={"x": 80, "y": 100})
    page.reload()
    assert (live(page), "CPU:0" in page.inner_text("[aria-pressed=true]")) == (["x"], True)
    page.go_back()
    page.go_back()
    assert live(page)[0] == "b"


def test_it_marks_what_the_backward_pass_needs_and_fits_a_phone(show):
    page = show(estimate_memory(training_step(), "g0").html())
    assert page.locator("#live .backward").count() >= 10
    assert "block* 16 tensors" in page.inner_text("#layers")
    page.set_viewport_size({"width": 360, "height": 640})
    assert overflowing(page) == []


def test_a_models_text_stays_text(show):
    name = "</script><img src=x onerror=console.log(1)>"
    module = parse(CHAIN.replace("256", "?"))
    module.graph.update(module.graph["x"], name=name)
    page = show(page_of(module, name))
    assert name in live(page)
    assert page.inner_text("h1") == name
    assert page.locator("img").count() == 0
