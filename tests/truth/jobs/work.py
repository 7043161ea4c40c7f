"""Keeps Python's compiler, regular expressions, codecs and numbers busy: work.py ROUNDS"""
import ast
import decimal
import difflib
import json
import pickle
import re
import sys
import tokenize
import zlib

for _ in range(int(sys.argv[1])):
    with open(tokenize.__file__) as file:
        text = file.read()
    tree = ast.parse(text)
    compile(tree, "tokenize", "exec")
    words = sorted(re.findall(r"\w+", ast.unparse(tree)), key=str.lower)
    counts = {word: [len(word), word.encode("utf-16").hex(), len(word) / 7] for word in words}
    assert pickle.loads(zlib.decompress(zlib.compress(pickle.dumps(counts)))) == json.loads(json.dumps(counts))
    difflib.SequenceMatcher(None, words[:300], words[100:400]).ratio()
    sum(decimal.Decimal(n).sqrt() for n in range(200))
    str(3 ** 5000 // 7 ** 900)
