import itertools
from pathlib import Path

import regraft
from regraft.optimizer.api.diff import diff
from regraft.optimizer.views.report import result_page
from regraft.testing import parse

DEMO = Path(__file__).parents[3] / "fixtures" / "demo" / "shapes.pb"
X = "x = Placeholder() : f32[2]\n"


def optimized_page(model, fetches=None):
    return result_page(model, regraft.optimize(model, fetches))


def item(page, side, name):
    return page.locator(f'#{side} .item:has(title:text-is("{name}"))')


def find(page, query):
    page.fill("#search", query)
    page.press("#search", "Enter")


def test_the_demo_has_its_figures_scopes_and_stories(show):
    model = regraft.load(DEMO)
    result = regraft.optimize(model)
    page = show(result_page(model, result))
    assert f"{result.before.nodes} → {result.after.nodes}" in page.inner_text("#nodes")

    assert item(page, "before", "shapes/flatten/strided_slice/stack").count() == 0
    item(page, "before", "shapes/flatten/strided_slice/").click()
    inner = item(page, "before", "shapes/flatten/strided_slice/stack")
    assert "removed" in inner.get_attribute("class")
    inner.click()
    assert "Removed it in rewriting" in page.inner_text("#story")

    boxes = page.locator("#before .box").evaluate_all("boxes => boxes.map(box => box.getBoundingClientRect().toJSON())")
    assert len(boxes) > 20
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]

    page.click("#scopes button >> nth=0")
    assert inner.count() == 0

    folds = sum(rewrite.rule == "fold" for rewrite in result.module.journal.rewrites)
    page.click(f'#passes [data-rule="fold"]:has-text("{folds}")')
    assert page.locator("#story .entry").count() >= folds


def test_light_and_dark(show):
    page = show(diff(parse(X), parse(X)).html())
    assert "No difference" in page.inner_text("header")
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light


def test_a_large_graph_is_drawn_by_neighbourhoods(show):
    before = parse(X)
    value = before.graph.value("x")
    for step in range(20_000):
        [value] = before.graph.add("Neg", [value], name=f"n{step}").outputs
    after = before.copy()
    after.graph.update(after.graph["n12345"], op="Abs", inputs=after.graph["n12345"].inputs)
    page = show(diff(before, after).html())
    assert 2 < page.locator(".item").count() < 100
    assert "Abs" in item(page, "after", "n12345").text_content()
    find(page, "n19999")
    assert "selected" in item(page, "before", "n19999").get_attribute("class")
    page.click("#next")
    assert page.inner_text("#story h3") == "n12345"


def test_loops_and_functions_are_drawn(show):
    loop = """
        enter = Enter(x, frame_name="loop")
        merge = Merge(enter, next)
        next = NextIteration(merge)
    """
    function = "def f(a: f32) {{\n r = {}(a)\n return r\n}}\n"
    page = show(diff(parse(function.format("Neg") + X + loop), parse(function.format("Abs") + X + loop)).html())
    assert page.locator("#before .edge").count() == 4
    page.select_option("#graph", "f")
    assert "changed" in item(page, "after", "r").get_attribute("class")


def test_markup_in_a_model_stays_text(show):
    markup = "</script><!--<script><img src=x onerror=document.title=1><b id=made>[bold]"
    name = f'%"{markup}\\x1b[2J"'
    model = parse(f'{X}{name} = Neg(x, _note="{markup}")\nd = Neg({name}) on "{markup}"\ny = Relu(x)')
    page = show(optimized_page(model, "y"))
    find(page, "onerror")
    assert page.text_content("#story h3") == f"{markup}\\x1b[2J"
    assert f'_note="{markup}"' in page.text_content("#story")
    assert markup in page.text_content("#changes")
    assert page.locator("img, #made").count() == 0
    assert page.locator("script").count() == 2


def test_a_diff_shows_itself_in_a_notebook(show):
    page = show(diff(parse(X + 'y = Neg(x, _note="</iframe>\\"")'), parse(X))._repr_html_())
    inner = page.frame_locator("iframe")
    assert inner.locator("#removed b").inner_text() == "1"
    assert inner.locator("#before .item.removed").count() == 1
