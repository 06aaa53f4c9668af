defaults:
  - common
  - _self_

input: null
ckpt_path: null
trust_code: false
preparation: null
batch_size: 64
output: null
sheet: null
sheet_size: 40

hydra:
  run:
    dir: .  # no run folder
  job:
    name: predict
  help:
    app_name: capsnet-predict
    template: |
      Classify pictures, series, sound or scenes, or segment pictures and volumes. By default, read
      one handwritten digit in each.

        capsnet-predict input=digit.jpg
        capsnet-predict input=scans output=answers.csv sheet=sheet.png
        capsnet-predict 'input="my photos/*.jpg"' ckpt_path=outputs/RUN

      input=        a file, a folder with its subfolders, a glob, or a list: [a.png,b.png].
                    A file of many examples gives an answer for each row, window or pixel
      ckpt_path=    a checkpoint or a run folder; by default the shipped MNIST model
      trust_code=   true lets the checkpoint's model run code from outside capsnet
      preparation=  handwriting or resize; by default the checkpoint's
      batch_size=   pictures at a time; by default 64
      output=       a .csv or .json file, with every class's score; by default the answers are printed.
                    For a segmentation model, the folder for its masks
      sheet=        a .png, .jpg or .pdf of each input, what the model saw, and its answer
      sheet_size=   how many pictures the sheet shows; by default the first 40

      An unreadable or blank picture is named and skipped, and the exit status is then 1.
      A printed line has the answer, its score and its probability. One that is less probable than
      is usual for the model is marked unsure: it may be wrong, or unlike the training images.
