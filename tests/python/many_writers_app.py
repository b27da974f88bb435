"""A web app for gunicorn, whose workers each open the same table and set no option.

GET /KEY reads a value, PUT /KEY/VALUE sets one, and POST /KEY adds 1 to one.
"""

import json
import os

import upwell

table = upwell.connect(os.environ["TABLE_FOLDER"]).open_table("t")


def app(request, start_response):
    key, *given = map(int, request["PATH_INFO"].split("/")[1:])
    row = None
    if request["REQUEST_METHOD"] == "PUT":
        table.upsert({"id": key, "v": given[0]})
    elif request["REQUEST_METHOD"] == "POST":
        table.update("id = ?", values_sql={"v": "v + 1"}, params=[key])
    else:
        row = table.get(key)
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"worker": os.getpid(), "v": row and row["v"]}).encode()]
