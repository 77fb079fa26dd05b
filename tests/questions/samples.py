ASK = '[channels.ask]\nadapter = "question"\n'
TWO_PEOPLE = '[[policies]]\nchannel = "ask"\nquorum = 2\n'
CARRIER = {"text": "Which carrier?", "choices": ["post", "courier", "freight"]}
RETURN = {
    "text": "What is being returned?",
    "schema": {
        "type": "object",
        "properties": {
            "order": {"type": "string", "title": "Order number", "pattern": r"^A-\d{4}$"},
            "amount": {"type": "number", "minimum": 0, "multipleOf": 0.01},
            "parcels": {"type": "integer", "minimum": 1, "default": 1},
            "opened": {"type": "boolean"},
            "day": {"type": "string", "format": "date"},
            "faults": {"type": "array", "items": {"enum": ["late", "broken", "wrong"]}},
            "note": {"type": "string", "description": "Anything else"},
        },
        "required": ["order", "amount", "opened"],
    },
}
