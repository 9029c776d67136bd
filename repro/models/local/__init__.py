"""Small Llama-architecture models, run in this process by CTranslate2 in float32."""
