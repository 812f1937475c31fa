from support.reveal import PRELUDE

import placefix

LOOP = """
import zoo
net = zoo.load().cuda()
for first, label in zoo.batches():
    label = label.cuda()
    net(first).backward()
"""


def test_an_item_that_may_be_text_is_not_moved_unasked():
    result = placefix.fix_source(PRELUDE + LOOP)
    assert [finding.safety for finding in result.findings] == ["unsafe"]
    assert not result.fixed


def test_an_item_that_has_a_shape_is():
    result = placefix.fix_source(PRELUDE + LOOP + "    print(first.shape)\n")
    assert "first = first.cuda()" in result.source
