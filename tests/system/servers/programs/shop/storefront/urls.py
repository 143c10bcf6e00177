from django.urls import path

from shop.storefront import views

urlpatterns = [
    path("products/<int:sku>", views.product),
    path("search", views.search),
    path("cart", views.cart),
    path("checkout", views.checkout),
    path("quote/<int:customer>", views.quote),
]
