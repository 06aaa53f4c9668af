# experiment=deep, and its convolutions with a linear head. docs/deep.md describes cifar10.npz.
overrides: experiment=deep
settings:
  cifar10:
    label: CIFAR-10
    overrides: data=table data.path=cifar10.npz data.flip=true
    published: 92.74
  cifar10_linear:
    label: CIFAR-10, linear head
    overrides: data=table data.path=cifar10.npz data.flip=true model=linear_head
  fashion: {label: Fashion-MNIST, overrides: data=fashion_mnist, published: 94.73}
  fashion_linear: {label: "Fashion-MNIST, linear head", overrides: data=fashion_mnist model=linear_head}
as_error: false
claims:
  - text: Two routed layers beat a linear head [on CIFAR-10](#cifar-10-and-fashion-mnist)
    better: cifar10
    than: cifar10_linear
  - text: The same on Fashion-MNIST
    better: fashion
    than: fashion_linear
