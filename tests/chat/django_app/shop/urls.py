from django.urls import re_path

from turnkeeper import Chat, Client

chat = Chat(Client(), "scripted", protocol="vercel-ai-7")
urlpatterns = [re_path("", lambda request: chat.django_response(request, thread="t"))]
