"""The three ids that every vocabulary reserves.

Every sentence ends in EOS, so the ids alone say where the sentences of a packed row begin and end.
EOS is also the decoder's start symbol.
"""

PAD = 0
UNK = 1
EOS = 2
