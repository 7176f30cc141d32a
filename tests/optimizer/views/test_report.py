import itertools
from pathlib import Path

import pytest

import regraft
from regraft.optimizer import cli
from regraft.optimizer.api.diff import diff
from regraft.optimizer.views.page import model_title
from regraft.optimizer.views.report import result_page
from regraft.testing import parse
from support.browser import overflowing
from support.memory_graphs import training_step
from support.saved_models import write_tf2_model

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
    assert "Its value went into".upper() in page.inner_text("#story")

    boxes = page.locator("#before .box").evaluate_all("boxes => boxes.map(box => box.getBoundingClientRect().toJSON())")
    assert len(boxes) > 20
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]

    page.click("#scopes button >> nth=0")
    assert inner.count() == 0

    folds = sum(rewrite.rule == "fold" for rewrite in result.module.journal.rewrites)
    page.click(f'#passes [data-query="rule:constfold/fold"]:has-text("{folds}")')
    assert page.locator("#list .entry").count() >= folds


@pytest.fixture(scope="module")
def demo():
    return optimized_page(regraft.load(DEMO))


def test_a_folded_constant_is_drawn_beside_its_own_layer(show, demo):
    page = show(demo)
    find(page, "shapes/batch_normalization/Cast/ReadVariableOp/resource")
    assert "BiasAdd(shapes/conv2d/convolution" in page.text_content("#story")
    assert item(page, "after", "shapes/conv2d/convolution").count() == 1
    assert item(page, "after", "Identity").count() == 0


def test_each_count_and_chip_lists_its_nodes(show, demo):
    page = show(demo)
    lists = page.evaluate("""[...document.querySelectorAll("[data-query]:enabled")].map((button) => {
        button.click();
        return [button.dataset.query, button.innerText, document.querySelectorAll("#list .entry").length];
    })""")
    assert {query.partition(":")[0] for query, _, _ in lists} == {"is", "op", "rule"}
    assert all(listed > 0 for _, _, listed in lists)
    counts = {query: listed for query, text, listed in lists if query.startswith("is:") and text.endswith(f" {listed}")}
    assert list(counts) == ["is:removed", "is:added", "is:changed", "is:unchanged"]
    page.keyboard.press("Escape")
    assert page.inner_text("#list h2") == f"{sum(counts.values()) - counts['is:unchanged']} nodes differ"


def test_the_address_holds_what_is_shown(show, demo):
    def shown():
        return [page.text_content(part) for part in ("#story", "#list h2", "#before .canvas", "#scopes")]

    page = show(demo)
    seen = [shown()]
    for act in (
        item(page, "before", "shapes/flatten/strided_slice/").click,
        item(page, "before", "shapes/flatten/strided_slice/stack").click,
        lambda: page.locator("#search").press_sequentially("pad"),
        lambda: page.click("#list .entry >> nth=1"),
    ):
        act()
        assert shown() not in seen
        seen.append(shown())
    assert f"#node={page.text_content('#story h3')}&search=pad" in page.url
    page.reload()
    assert shown() == seen.pop()
    while seen:
        page.go_back()
        assert shown() == seen.pop()
    page.goto(f"{page.url}#function=gone&node=gone&open=%")
    assert page.locator("#before .item").count() > 0


def test_results_stay_and_go_on_past_the_first_two_hundred(show):
    model = parse(X + "\n".join(f"n{index} = Neg(x)" for index in range(450)))
    page = show(diff(model, model).html())
    page.fill("#search", "neg")
    page.click("#list .entry >> nth=3")
    assert (page.inner_text("#story h3"), page.inner_text("#list h2")) == ("n3", "Found 450 nodes")
    page.click("#list .link")
    page.click("#list .link")
    assert page.locator("#list .entry").count() == 450
    for query in ("n44:0", "^n44"):
        find(page, query)
        assert page.inner_text("#story h3") == "n44"
    page.fill("#search", "op:Neg")
    page.click("#previous")
    assert (page.inner_text("#position"), page.inner_text("#list [aria-current=true] span >> nth=0")) == (
        "450 of 450",
        "n449",
    )


def test_equal_names_say_their_function(show):
    functions = "".join(f"def {name}(a: f32) {{\n r = Neg(a)\n return r\n}}\n" for name in "fg")
    model = parse(functions + X + "r = f(x)\ny = g(r)")
    page = show(diff(model, model).html())
    page.fill("#search", "r:0")
    assert page.locator("#list small").all_inner_texts()[:3] == ["in the main graph", "in f", "in g"]
    find(page, "r@g")
    page.reload()
    assert (page.input_value("#graph"), page.inner_text("#story h3")) == ("g", "r")


def test_walking_the_changes_keeps_its_place_zoom_and_focus(show, demo):
    def box_height():
        return page.locator("#before .item.node:has(.caption) .box").first.bounding_box()["height"]

    page = show(demo)
    total = page.locator("#list .entry").count()
    assert box_height() >= 37  # the text is drawn at its full size
    page.click("#larger")
    zoomed = box_height()
    page.click("#list .entry >> nth=18")
    page.keyboard.press("j")
    assert page.inner_text("#position") == f"20 of {total}"
    assert page.get_attribute(":focus", "aria-current") == "true"
    page.keyboard.press("ArrowDown")
    page.locator("#after .item.same").first.press("Enter")
    page.keyboard.press("k")
    assert page.inner_text("#position") == f"20 of {total}"
    assert box_height() == pytest.approx(zoomed, abs=0.5)
    page.keyboard.press("/")
    page.keyboard.type("jk")
    assert (page.input_value("#search"), page.inner_text("#list h2")) == ("jk", "Found 0 nodes")


@pytest.mark.parametrize("width", [1000, 360])
def test_a_narrow_screen_shows_results_and_whole_tables(show, demo, width):
    page = show(demo)
    page.set_viewport_size({"width": width, "height": 640})
    page.fill("#search", "conv")
    for part in ("#search", "#list .entry >> nth=0"):
        box = page.locator(part).bounding_box()
        assert 0 <= box["y"] <= 640 - box["height"]
    assert overflowing(page) == []


def test_a_page_names_no_folder_of_its_author(tmp_path):
    folder = tmp_path / "private"
    (folder / "model").mkdir(parents=True)
    for version in ("1", "2"):
        regraft.save(parse(X + "y = Neg(x)"), folder / "model" / version)
    first, second, page = (str(folder / name) for name in ("model/1", "model/2/saved_model.pb", "page.html"))
    for command in (["diff", first, second], ["memory", first], ["optimize", first, "-o", str(folder / "out")]):
        assert cli.invoke([*command, "--html", page]) == 0
        assert "<h1>model/1" in Path(page).read_text()
        assert "private" not in Path(page).read_text()
    assert model_title(folder / "old" / "a.pb", folder / "new" / "a.pb") == "old/a.pb"
    assert model_title(folder / "a.pb", folder / "a.pb") == "a.pb"


def test_a_saved_models_losses_stand_at_the_top(show, tmp_path):
    model = regraft.load(write_tf2_model(tmp_path / "model"))
    assert "notice warning" not in regraft.optimize(model).html().partition("<main>")[2]
    page = show(regraft.optimize(model, freeze=True).html())
    assert "1 of 4 frozen (w)" in page.inner_text(".loss")
    assert page.locator(".loss").bounding_box()["y"] < page.locator(".explorer").bounding_box()["y"]
    assert "signatures." in page.inner_text("#graph option:checked")
    page.click(".loss button")
    assert page.inner_text("#variables tr >> nth=0").startswith("w ")
    assert page.locator("#signatures tr").count() == 3
    page.evaluate("document.querySelectorAll('details').forEach((part) => { part.open = true; })")
    assert "more" not in page.inner_text("#contents").replace("any more", "")
    page.set_viewport_size({"width": 360, "height": 640})
    assert overflowing(page) == []
    page.select_option("#graph", "")
    page.reload()
    assert page.input_value("#graph") == ""


def test_a_budgets_curves_line_and_marks(show):
    result = regraft.optimize(training_step(), "g0", budget="1.2MiB")
    page = show(result.html())
    was, now = (page.locator(f".curves .{side}").bounding_box() for side in ("was", "now"))
    line = page.locator(".limit").bounding_box()
    assert was["y"] < line["y"] + line["height"] <= now["y"] + 2
    assert page.locator(".marked.recomputed path").bounding_box()["x"] > was["x"] + was["width"] / 3
    assert "+" in page.inner_text("#flops small")
    copies = sum(len(entry["copies"]) for entry in result.report["budget"]["recomputed"])
    page.click(f'#memory .chip:has-text("{copies} new nodes")')
    assert page.inner_text("#list h2") == f"Found {copies} nodes"
    page.click("#next")
    assert page.locator("#after .selected .tag").text_content() == "recomputed"
    assert "are not held until" in page.inner_text("#story")


def test_a_split_is_marked_and_drawn_beside_its_original(show):
    model = parse("x = Placeholder() : f32[64,256]\nt = Tile(x, [1,64])\ns = Sin(t)\ny = Sum(s, 1)")
    page = show(regraft.optimize(model, "y", budget="2MiB").html())
    assert page.locator(".marked.split").count() == 1
    find(page, "is:split")
    assert page.locator("#after .selected .tag").text_content() == "split"
    assert "removed" in item(page, "before", "s").get_attribute("class")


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
    page.keyboard.press("Escape")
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
    inner.locator("#before .item.removed").click()
    assert inner.locator("#story h3").inner_text() == "y"


def test_scopes_are_laid_out_along_the_data_where_control_edges_run_back(show):
    lines = ["x = Placeholder() : f32[2]", '%"late/early" = Cos(x)']
    for scope, source in zip("abc", ["x", '%"a/n"', '%"b/n"'], strict=True):
        lines += [f'%"{scope}/n" = Neg({source})', f'%"{scope}/again" = Sin({source}, ^%"late/early")']
    lines += ['%"late/y" = AddN(%"c/n", %"a/again", %"b/again", %"c/again")']
    module = parse("\n".join(lines))
    page = show(regraft.diff(module, module).html())
    page.evaluate("state.open = new Set(); draw()")
    heights = page.evaluate("Object.fromEntries(panes[1].view.items.map((item) => [item.scope ?? 'x', item.y]))")
    assert sorted(heights, key=heights.get) == ["x", "a/", "b/", "c/", "late/"]
