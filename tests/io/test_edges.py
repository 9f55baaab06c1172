import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsekit as sk
from sparsekit.io import text
from tests.memory import peak_bytes
from tests.strategies import assert_matches


@pytest.fixture
def load(tmp_path):
    def load(contents, name="edges.txt", **options):
        contents = contents.encode() if isinstance(contents, str) else contents
        (tmp_path / name).write_bytes(contents)
        return sk.load_edges(tmp_path / name, **options)

    return load


def edges_of(graph, names):
    """The weight of each stored edge, by the names of its ends."""
    assert (graph.layout, graph.shape, graph.dtype) == ("csr", names.shape * 2, np.float64)
    assert names.tolist() == sorted(set(names.tolist()))
    sources, targets = names[graph.to_sparse_coo().indices().numpy()].tolist()
    return dict(zip(zip(sources, targets, strict=True), graph.values().tolist(), strict=True))


@given(st.data())
def test_any_list_gives_its_matrix(load, monkeypatch, data):
    monkeypatch.setattr(text, "_FIRST_BLOCK", 16)
    monkeypatch.setattr(text, "_BLOCK", 16)
    pool = data.draw(st.sampled_from([[0, 1, 5], [-7, 3, 2**40], [1, 2**63 - 1], ["a", "é", "7"]]))
    node, weight = st.sampled_from(pool), st.integers(-4, 4).map(lambda whole: whole / 2)
    edges = data.draw(st.lists(st.tuples(node, node, weight), min_size=1, max_size=12))
    is_text = isinstance(pool[0], str)
    edges += [(pool[0], pool[1], 1.0)] * is_text
    width, separator = data.draw(st.integers(2, 3)), data.draw(st.sampled_from([*"\t ,;|", ", "]))
    rows = [("source", "target", "weight")] * (is_text or data.draw(st.booleans())) + edges
    lines = [separator.join(map(str, row[:width])) for row in rows]
    for extra in data.draw(st.lists(st.sampled_from(["", " ", "# 1 2", "%, a"]), max_size=3)):
        lines.insert(data.draw(st.integers(0, len(lines))), extra)
    graph, names = load(data.draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines))

    expected_names = sorted({name for edge in edges for name in edge[:2]})
    expected = np.zeros((len(expected_names),) * 2)
    for source, target, value in edges:
        cell = expected_names.index(source), expected_names.index(target)
        expected[cell] += value if width == 3 else 1
    assert (names.tolist(), names.dtype) == (expected_names, object if is_text else np.int64)
    assert_matches(graph, expected)


@pytest.mark.parametrize(
    "contents",
    [
        "# Directed\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\tSign\n1\t2\t0.5\n2\t30\t-2\n",
        "% asym signed\n% 2 3 3\n1\t2 .5 1217567877 \n2 30  -2\t1217573801 \n",
        "\ufeffSource,Target,Weight\r\n1,2,0.5\r\n,,\r\n2,30,-2,\r\n",
        "1.000000e+00 2.000000e+00 5.000000e-01\n2.000000e+00 3.000000e+01 -2.000000e+00",
        ",u,v,w\n0,1,2.0,0.5\n1,2,30.0,-2\n",
        '"a" "b" "w"\n"1" "2" 0.5\n"2"\t"30" -2\n',
        "from;to;km\n1;2;0,5\n2;30;-2\n",
        '1,2,"0,5"\n2,30,-2\n',
        "1 2 0,5\n2 30 -2,0\n",
        "first node\tsecond node\tstrength\n1\t2\t0.5\n2\t30\t-2\n",
        "Id,Target,Source,Type,Weight,Label\n7,2,1,Directed,0.5,\n8,30,2,Directed,-2,x\n",
        "a,b,time,rating\n1,2,1999,0.5\n2,30,2001,-2\n",
        "node1,node2,rating,note\n1,2,0.5,x\n2,30,-2\n",
        "sep=;\r\nfrom;to;km\r\n1;2;0,5\r\n2;30;-2\r\n",
        '"sep=:"\n1:2:0.5\n2:30:-2\n',
        '"from" "to" "weight"\n"1" 1 2 0.5\n"2" 2 30 -2\n',
        '"","V1","V2","weight"\n"1",1,2,0.5\n"2",2,30,-2\n',
        "\tsource\ttarget\tweight\n0\t1\t2\t0.5\n1\t2\t30\t-2\n",
        "Roads\n\nFROM,TO,KM\n1,2,0.5\n2,30,-2\n",
        "from\tto\tnote\tw\n1\t2\t\t0.5\n2\t30\t\t-2\n",
        "Roads,,\n,,\n1,2,0.5\n2,30,-2\n",
        "%MatrixMarket matrix coordinate real general\n30 30 2\n1 2 0.5\n2 30 -2\n",
        "%%MatrixMarket matrix coordinate real general\n% 30 30 2\n1 2 0.5\n2 30 -2\n",
        "1 2 0.5 # a remark\n  # another\n2 30 -2 #\n",
        b"# caf\xe9\n1 2 0.5\n2 30 -2\n",
    ],
)
def test_files_as_people_save_them(load, contents):
    assert edges_of(*load(contents)) == {(1, 2): 0.5, (2, 30): -2}


@pytest.mark.parametrize(
    ("contents", "names"),
    [
        ("New York\tSmith, J\nSmith, J\tC#\n", ["New York", "Smith, J", "C#"]),
        ('"a, b", "say ""hi"""\n"say ""hi""",#tag\n', ["a, b", 'say "hi"', "#tag"]),
        ("node1 node2\nnode2 NA\n", ["node1", "node2", "NA"]),
        ("ann,bo\nbo,Apt # 4\n", ["ann", "bo", "Apt # 4"]),
        ("ann bo # old\nbo cy\n", ["ann", "bo", "cy"]),
        ("007 7\n7 0\n", ["007", "7", "0"]),
        ("+44 44\n44 1\n", ["+44", "44", "1"]),
        ("1.1 1.10\n1.10 2\n", ["1.1", "1.10", "2"]),
        ("1 2\n2 x\n", ["1", "2", "x"]),
        (f"{2**53} {2**53 + 1}\n{2**53 + 1} -1\n", [2**53, 2**53 + 1, -1]),
        (f"{10**21} {10**21 + 1}\n{10**21 + 1} 5\n", [10**21, 10**21 + 1, 5]),
        ("from,to,label\na,b,likes\nb,c,knows\n", ["a", "b", "c"]),
        ("# src dst timestamp\n1 2 1217567877\n2 3 1217573801\n", [1, 2, 3]),
    ],
)
def test_names_come_back_exactly(load, contents, names):
    first, second, third = names
    assert edges_of(*load(contents)) == {(first, second): 1, (second, third): 1}


def test_the_smallest_lists(load):
    assert edges_of(*load("a b")) == {("a", "b"): 1}
    for directed in (True, False):
        assert edges_of(*load("source,target\n", directed=directed)) == {}


def test_a_name_far_into_a_gzipped_file_makes_all_names_text(load):
    contents = gzip.compress(b"1 2\n" * 10_000 + b"2 x\n")
    assert edges_of(*load(contents, "a.txt.GZ")) == {("1", "2"): 10_000, ("2", "x"): 1}
    with pytest.raises(ValueError, match=r"load_edges: .*a\.gz: .*truncated"):
        load(contents[:-9], "a.gz")


def test_an_undirected_edge_may_be_listed_one_way_or_both(load):
    graph, _ = load("0 1 -2\n1 0 -2\n2 1 3\n2 2 5\n", directed=False)
    assert_matches(graph, np.array([[0.0, -2, 0], [-2, 0, 3], [0, 3, 5]]))
    graph, _ = load("0 1\n1 0\n1 0\n1 1\n", directed=False)
    assert_matches(graph, np.array([[0.0, 2], [2, 1]]))
    for contents in ("0 1 2\n1 1 1\n1 0 3\n", "a b 2\nb b 1\nb a 3\n"):
        with pytest.raises(ValueError, match=r"nodes .* weighs 2 one way and 3 the other"):
            load(contents, directed=False)
    with pytest.raises(ValueError, match="bipartite"):
        load("% bip unweighted\n1 1\n", directed=False)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("# only this\n\n", "has no edges"),
        ("1 2\n# note\n3\n4 5\n", "line 3 .* 2 fields like the others"),
        ("1 2\n3 4 0.5\n4 5 1\n", "line 1 .* 3 fields like the others"),
        ("1,2\n3 4\n4,5\n", "line 2 .* 2 fields"),
        ("1 2 1\n" * 5000 + "1 2\n", "line 5001 "),
        ("a,b,1\n,c,1\n", "line 2 .* names of two nodes"),
        ("from,to,weight\n1,2,\n", "line 2 .* 3 fields like the others"),
        ("1 2 1\n1 3 1_0\n", "line 2 .* weight '1_0' must be a number"),
        ("a likes b\nb likes c\n", "line 1 .* weight 'b' must be a number"),
        ('1,2,0.5\n1,3,"1,200.5"\n', "line 2 .* thousands"),
        ("source,weight\na,1\n", "pass source= and target="),
        ("1\n2\n3\n4\n", "two fields or more"),
        ("1;2;1,500\n", "line 1 .* thousands"),
        ("1;2;0,5\n1;3;1.500\n", "line 2 .* weight '1.500' must be a number"),
        ("from,to\n1,2\nfrom,to\n2,3\n", "line 3 .* repeats the header"),
        ("ann,bo,high\nbo,cy,1\n", "line 1 .* weight 'high' must be a number"),
        ("ann,#go\n#go,bo\nann,bo\n", "line 2 .* may be a comment or an edge"),
        ('ann,bo\nbo,"cy\n', "line 2 .* quote ends on its line"),
        (b"a,b\nb,caf\xe9\n", "line 2 .* UTF-8"),
        ("1 2\n".encode("utf-16"), "line 1 .* UTF-8"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 3\n", "read it with load"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_doubtful_file_is_refused_by_its_line(load, contents, cause):
    with pytest.raises(ValueError, match=rf"^load_edges: .*edges\.txt: .*{cause}"):
        load(contents)


@pytest.mark.parametrize(
    "contents",
    [
        "user,item\n10,20\n",
        ",0,1\n0,10,20\n",
        "timestamp,sender,receiver\n1000,10,20\n",
        "node1,node2,start,end,weight\n10,20,5,9,1\n",
        "source,target,key\n10,20,0\n",
        "tail,head\n10,20\n",
    ],
)
def test_other_columns_are_not_taken_for_nodes_or_weights(load, contents):
    graph, names = load(contents)
    assert (names.tolist(), graph.to_numpy().tolist()) == ([10, 20], [[0, 1], [0, 0]])


PATH = {(1, 2): 1, (2, 30): 1}
WEIGHTED = {(1, 2): 0.5, (2, 30): -2}
PEOPLE = {("ann", "bo"): 1, ("cy", "dee"): 1}
BOTH_WAYS = PATH | {(2, 1): 1, (30, 2): 1}


@pytest.mark.parametrize(
    ("contents", "options", "edges"),
    [
        *(
            (f"source,target,{name}\n1,2,7\n2,30,8\n", {"weight": None}, PATH)
            for name in ("created_at", "relation", "layer", "Unnamed: 0")
        ),
        ("node1 node2 layer\n1 2 0.5\n2 30 -2\n", {"weight": "Layer"}, WEIGHTED),
        ("from,to,km,hours\n1,2,9,0.5\n2,30,9,-2\n", {"weight": "hours"}, WEIGHTED),
        ("from,to,price\n1,2,$5\n2,30,$6\n", {"weight": None}, PATH),
        ("# src dst layer\n1 2 7\n2 30 8\n", {"weight": None}, PATH),
        ("1 2 1217567877\n2 30 1217573801\n", {"weight": None}, PATH),
        ("1 2 1.2175678e+09\n2 30 1.2175738e+09\n", {"weight": None}, PATH),
        ("1 2 1217567877\n", {"weight": 2}, {(1, 2): 1217567877}),
        ("1 2 7 7 0.5\n2 30 7 7 -2\n", {"weight": -1}, WEIGHTED),
        ("1 2 {}\n2 30 {}\n", {"weight": None}, PATH),
        ('"X","V1","V2"\n1,1,2\n2,2,30\n', {"source": "V1", "target": "V2"}, PATH),
        ("id,node1,node2\n0,1,2\n1,2,30\n", {"source": 1, "target": 2}, PATH),
        (",0,1,2\n0,1,2,0.5\n1,2,30,-2\n", {"source": "0", "target": "1", "weight": "2"}, WEIGHTED),
        ("source,from,to\nweb,1,2\nweb,2,30\n", {"source": "from", "target": "to"}, PATH),
        (
            "subject,predicate,object\n1,7,2\n2,8,30\n",
            {"source": "subject", "target": "object", "weight": None},
            PATH,
        ),
        (
            "subject,predicate,object\nann,likes,bo\ncy,knows,dee\n",
            {"source": "subject", "target": "object"},
            PEOPLE,
        ),
        (
            "ann likes bo\nann likes bo\n",
            {"source": 0, "target": 2, "weight": None},
            {("ann", "bo"): 2},
        ),
        ("from,to\n1,2,0.5\n2,30,-2\n", {"source": 0, "target": 1}, WEIGHTED),
        ("user,item\nann,bo\ncy,dee\n", {"header": True}, PEOPLE),
        ("ann,bo\ncy,dee\n", {"header": False}, PEOPLE),
        ("My friends, all\n\nfrom,to\nann,bo\ncy,dee\n", {"header": 2}, PEOPLE),
        ("1 2 0.5 7\n2 30 -2 8\n", {"weight": 2}, WEIGHTED),
        ("1217567877 1 2\n1217573801 2 30\n", {"source": 1, "target": 2, "weight": None}, PATH),
        ("from to\n1 1 2\n2 2 30\n", {"source": 1, "target": 2, "weight": None}, PATH),
        ("id,friend,age\n1,2,40\n2,30,41\n", {"source": 0, "target": 1, "weight": None}, PATH),
        ("u,v,layer\n1,2,7\n2,30,8\n", {"weight": None}, PATH),
        ("Source,Target,Type\n1,2,Undirected\n2,30,Undirected\n", {"directed": False}, BOTH_WAYS),
        ("Undirected roads,\n1,2\n2,30\n", {"directed": False}, BOTH_WAYS),
        ("# A bipartite graph\n1 2\n2 30\n", {"directed": True}, PATH),
        ("All the roads there are\n1 2\n2 30\n", {"header": 1}, PATH),
        ("Roads 2024\n1 2\n2 30\n", {"header": 1}, PATH),
        ("30 2\n1 2 0.5\n2 30 -2\n", {"header": 1}, WEIGHTED),
        ("from,to\nid,id\n1,2\n2,30\n", {"header": 2}, PATH),
        ("to,from,weight\n,,km\n2,1,0.5\n30,2,-2\n", {"header": 2}, WEIGHTED),
        ("node,node,edge\nfrom,to,km\n1,2,0.5\n2,30,-2\n", {"header": 2}, WEIGHTED),
        ("from,to\nroot,1\n1,2\n", {"header": 1}, {("root", "1"): 1, ("1", "2"): 1}),
        (
            "a,b\n" + "1,1\n" * 200 + "a,a\n",
            {"header": False},
            {("a", "b"): 1, ("1", "1"): 200, ("a", "a"): 1},
        ),
        ("1:2\n2:30\n", {"delimiter": ":"}, PATH),
        ("% bip unweighted\n1 2\n2 30\n", {"directed": True}, PATH),
        ("# This graph is undirected\n1 2\n2 30\n", {"directed": False}, BOTH_WAYS),
        ("# directed: false\n1 2\n2 30\n", {"directed": False}, BOTH_WAYS),
        ("Source,Target,Type\n1,2,Directed\n2,30,Undirected\n", {"directed": True}, PATH),
        (
            "%MatrixMarket matrix coordinate pattern general\n2 30 2\n1 2\n2 30\n",
            {"header": 1},
            PATH,
        ),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_the_error_names_the_arguments_that_read_the_file(load, contents, options, edges):
    with pytest.raises(ValueError, match="".join(rf"(?=.*\b{name}=)" for name in options)):
        load(contents)
    assert edges_of(*load(contents, **options)) == edges


@pytest.mark.parametrize(
    ("contents", "edges"),
    [
        ("% sym unweighted\n% 2 3 3\n1 2\n2 30\n", BOTH_WAYS),
        ("% sym positive\n1 2 1 1217567877\n2 30 1 1217573801\n", BOTH_WAYS),
        ("% asym unweighted\n1 2\n2 30\n", PATH),
        ("# Undirected graph: a.txt\n# FromNodeId\tToNodeId\n1\t2\n2\t30\n", BOTH_WAYS),
        ("# Directed graph (each unordered pair of nodes is saved once)\n1\t2\n2\t30\n", PATH),
        ("# Directed graph\n# made from an undirected one\n1 2\n2 30\n", PATH),
        ("%MatrixMarket matrix coordinate pattern symmetric\n30 30 2\n2 1\n30 2\n", BOTH_WAYS),
        ("%MatrixMarket matrix coordinate integer symmetric\n%30 30 2\n2 1 1\n30 2 1\n", BOTH_WAYS),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_may_state_its_direction_and_the_caller_outranks_it(load, contents, edges):
    assert edges_of(*load(contents)) == edges
    assert edges_of(*load(contents, directed=False)) == BOTH_WAYS
    assert load(contents, directed=True)[0].nnz == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"source": "a"}, "source='a' must be a position below 3, or one of"),
        ({"weight": 3}, "weight=3 must be a position"),
        ({"weight": "to"}, "three different columns"),
        ({"delimiter": ", "}, "one character"),
        ({"delimiter": ";"}, "the right delimiter="),
        ({"header": -1}, "number of lines"),
        ({"header": 0}, "line 1 .* weight 'km' must be a number"),
        ({"header": 3}, "has no edges"),
    ],
)
def test_a_wrong_argument_is_named(load, options, cause):
    with pytest.raises(ValueError, match=cause):
        load("from,to,km\n1,2,3\n", **options)


def test_memory_follows_the_edges(tmp_path):
    ends = np.random.default_rng(0).integers(0, 10**12, 1000)[np.arange(200_000) % 997]
    np.savetxt(path := tmp_path / "edges.txt", ends.reshape(-1, 2), "%d")
    sk.load_edges(path)
    assert peak_bytes(lambda: sk.load_edges(path)) < 8 * ends.nbytes


def test_a_hexadecimal_name_is_no_exponent(load):
    assert load("source,target\n12e3,7\n12000,7\n")[1].tolist() == ["12000", "12e3", "7"]


@pytest.mark.parametrize(
    ("contents", "options", "edges"),
    [
        ("# i j layer\n1 2 5\n2 3 6\n", {"weight": None}, {(1, 2): 1, (2, 3): 1}),
        ("# user,item,timestamp\n1,2,5\n2,3,6\n", {"weight": None}, {(1, 2): 1, (2, 3): 1}),
        ("# sorted by time\n1 2 5\n2 3 6\n", {"weight": 2}, {(1, 2): 5, (2, 3): 6}),
        ("0,1,2\na,b,3\nb,c,4\n", {"header": True}, {("a", "b"): 3, ("b", "c"): 4}),
        ("2020-01-01,1,2\n2020-01-02,2,3\n", {"source": 1, "target": 2, "weight": None},
         {(1, 2): 1, (2, 3): 1}),
        ("# This graph is symmetric\n1 2\n", {"directed": False}, {(1, 2): 1, (2, 1): 1}),
    ],
)  # fmt: skip
def test_a_doubtful_file_is_read_with_the_argument_that_the_error_names(
    load, contents, options, edges
):
    with pytest.raises(ValueError, match=f"pass {next(iter(options))}="):
        load(contents)
    assert edges_of(*load(contents, **options)) == edges
