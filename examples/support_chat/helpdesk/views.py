from contextlib import suppress

from django.contrib.auth.decorators import login_required, user_passes_test
from django.contrib.auth.views import LoginView
from django.shortcuts import redirect, render
from django.urls import path, re_path

from turnkeeper import Chat, Client, WrongStatus

client = Client()
support = Chat(client, "support", protocol="vercel-ai-7")


@login_required
def page(request):
    return render(request, "chat.html")


@login_required
def chat(request):
    return support.django_response(request, tenant=request.user.username, thread="support")


@user_passes_test(lambda user: user.is_staff)
def staff(request):
    if request.method == "POST":
        decide = client.approve if "approve" in request.POST else client.deny
        with suppress(WrongStatus):  # A colleague or the customer was quicker.
            decide(request.POST["run"], request=request.POST["request"], by=request.user.username)
        return redirect(request.path)
    waiting = client.list(name="support", status="waiting")
    asked = [(run.tenant, each) for run in waiting for each in run.waiting_for if each.kind == "approval"]
    return render(request, "staff.html", {"asked": asked})


urlpatterns = [
    path("", page),
    re_path(r"^chat(?:/[^/]+/stream)?$", chat),
    path("staff/", staff),
    path("login/", LoginView.as_view(template_name="login.html")),
]
