"""Seeds for the readers of loose text, labels and profiles. The last two have suffixes of their own here."""

_LOGCAT = "05-31 10:31:13.022  4242  4242 I app  : "

TEXTS = {
    "pandas.csv": ",0,1,2\n0,0.5,-1.25,3.0\n1,4.0,5.5,-6.0\n",
    "european.csv": 'Title\n\nid;name;a;b\n1;"x y";0,5;1,25\n2;z;-3;4,5e-1\n',
    "column.csv": "value\n0,5\n-1\n2,25\n",
    "numpy.txt": "(2, 3) float32\narray([[0.5, 1. , nan],\n       [2. , 3e4, -1.]], dtype=float32)\n[1, 2; 3, 4]\n",
    "torch.txt": "{'ids': tensor([[101, 102]]), 'x': tensor([0.1000, 0.2000], grad_fn=<B>)}\nshape: [1, 2]\n",
    "rows.txt": "2 3\n0.5 1.5 2.5\n3.5 4.5 5.5\nname: y, Elements: 2, Shape: [1 2 ], Data: \n1, 2,\n",
    "uart.log": "Booting core 0\nI (31) main: output: -128 9 3\nout[0][0] = 1\nout[0][1] = 2\ni=0, v=1.5\nyes: 0.5\n",
    "logcat.log": f"{_LOGCAT}row 0: 1 2 3\n{_LOGCAT}row 1: 4 5 6\n{_LOGCAT}x=1 y=2\n",
    "xxd.log": "00000000: 0000 003f 0000 a0bf  ...?....\n00000008: 0000 4040  ..@@\n",
    "hex.log": "out: 80 09 c3 7f\nffffff80 9 12\n",
    "array.h": "#define A {1, 2}\nconst float x[2][2] = {{1.f, 2.5f}, /* 3 */ {3, 4}};\nuint8_t y[] = {0x80, 0x1f};\n",
    "lists.json": '{"x": [[0.5, 1], [2, NaN]], "t": {"shape": [1, 2], "data": [1, 2]}, "r": [{"a": 1}, {"a": 2}]}',
    "named.labels": "id,file,label\n0,a.png,cat\n1,b.png,dog\n",
    "plain.labels": "class\n1\n0\n",
    "json.labels": '[{"file": "a.png", "label": 1}, {"file": "b.png", "label": 0}]',
    "litert.profile": "".join(
        f"{_LOGCAT}{line}\n"
        for line in (
            "[node type] [start] [first] [avg ms] [%] [cdf%] [mem KB] [times called] [Name]",
            "Delegate/Convert (NC) 0.000 0.1 0.010 10.0% 10.0% 0.000 40 [Delegate]:0",
            "SOFTMAX 0.016 0.1 0.050 90.0% 100.0% 0.000 20 [Builtin]:15",
            "Timings (microseconds): count=3 curr=4000",
        )
    ),
}
