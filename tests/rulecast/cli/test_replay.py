import json


def test_a_csv_is_sent_as_json_and_a_bad_line_or_a_refusal_is_an_error(site):
    (site.folder / "a.csv").write_text("zip,ms\n01234,5\n,6\n")
    assert "Sent 2 events" in site.run("replay", "a.csv").stderr
    sent = sorted((json.loads(each.value()) for each in site.read(site.topic)), key=len)
    assert sent == [{"ms": "6"}, {"zip": "01234", "ms": "5"}]

    (site.folder / "b.jsonl").write_text('{"n": 1}\n{"n":\n{"n": 3}\n')
    done = site.run("replay", "b.jsonl", check=False)
    assert (done.returncode, len(site.read(site.topic))) == (1, 4)
    assert "line 2" in done.stderr

    site.set_topic(site.topic, "max.message.bytes", 10)
    done = site.run("replay", "a.csv", check=False)
    assert done.returncode == 1
    assert "2 of 2 events did not reach" in done.stderr
