"""A repair of a session's model.

function  the public `repair`
job       from the samples to the files that are written
hinted    a file with the edits of hints
checking  a written model, read back and put to the target
studies   the model's quantisers, with its samples and the float model's results for them
warnings  what the user must know beside the figures
"""
