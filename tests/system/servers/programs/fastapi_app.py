import fastapi
from service import handle

app = fastapi.FastAPI()


@app.get("/{leak_in}")
async def index(leak_in: int):
    return handle(leak_in)
