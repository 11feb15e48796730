import re
from pathlib import Path
from string import Formatter

from line.rig import GRADED, TWO_VIEWS, photo

from rakelight import web
from rakelight.web.language import catalogue, retell

PAGES = ["/", "/review", "/parts/1", "/dashboard", "/search", "/batches", "/alarms", "/improve", "/station"]


def test_every_text_of_the_pages_has_its_chinese_with_the_same_fields():
    sources = (path.read_text("utf-8") for path in (Path(web.__file__).parent / "templates").iterdir())
    texts = {text for source in sources for text in re.findall(r"\b_\('([^']*)'", source)}
    assert texts == set(catalogue("zh"))
    for pair in catalogue("zh").items():
        english, chinese = ({field for _, field, *_ in Formatter().parse(text) if field} for text in pair)
        assert english == chinese


def test_the_browser_chooses_the_language_until_the_user_does(start, connect):
    client = connect(start())
    assert "等待第一个零件" in client.get("/", headers={"Accept-Language": "zh-CN,zh;q=0.9"}).text
    assert "Waiting for the first part" in client.get("/", headers={"Accept-Language": "fr"}).text
    client.get("/?lang=zh")
    assert "等待第一个零件" in client.get("/", headers={"Accept-Language": "en"}).text


def test_an_unknown_message_is_shown_as_it_is():
    assert retell("zh", r"something {new} \1") == r"something {new} \1"


def test_every_page_renders_on_an_empty_station_and_shows_users_text_as_text(start_on_each, connect):
    station, nasty = start_on_each(TWO_VIEWS + GRADED), "<i x='\"{a}'>&"
    client = connect(station)
    assert [client.get(path).status_code for path in PAGES] == [200, 200, 404] + [200] * 6
    tags = dict.fromkeys(("name", "part", "tray", "batch", "machine"), nasty)
    station.inspect_part({"top": photo("spot", areas=[9]), "side": photo("scratch")}, **tags)
    station.inspect_part({"top": photo(verdict="review"), "side": photo()}, **tags)
    station.fault(nasty, **tags)
    station.raise_alarm(nasty, nasty)
    station.settle()
    client.post("/api/inspections/1/review", json={"verdict": "fail", "label": nasty, "note": nasty})
    client.post("/api/teaching", files={"image": (nasty, photo())}, data={"label": nasty, "view": "top"})
    charts = [f"/dashboard?by={by}&period=90d" for by in ("time", "batch", "machine")]
    for language in ("en", "zh"):
        for path in (*PAGES, *charts, "/parts/3", "/batches"):
            page = client.get(f"{path}{'&' if '?' in path else '?'}lang={language}")
            assert (page.status_code, "<i x" in page.text) == (200, False)
    assert "&lt;i x" in client.get("/batches", params={"name": nasty}).text
