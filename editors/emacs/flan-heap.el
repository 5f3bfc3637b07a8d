;;; flan-heap.el --- The live memory of the running Flan program  -*- lexical-binding: t; -*-

;;; Commentary:

;; The heap buffer.  It shows one moment, since looking pauses the program.

;;; Code:

(require 'flan-server)
(require 'seq)
(require 'tabulated-list)

(defconst flan--heap-buffer "*flan-heap*")

(defvar flan-heap-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "RET") #'flan-heap-visit)
    map)
  "Keymap for `flan-heap-mode'.")

(define-derived-mode flan-heap-mode tabulated-list-mode "Flan Heap"
  "Major mode for a program's live memory, by the form that allocated it."
  (setq tabulated-list-format [("Bytes" 12 nil :right-align t)
                               ("Leaked" 12 nil :right-align t)
                               ("Blocks" 9 nil :right-align t :pad-right 2)
                               ("Allocated at" 0)])
  (setq-local revert-buffer-function (lambda (&rest _) (flan-heap)))
  (tabulated-list-init-header))

(defun flan--heap-entry (row)
  "Return the table's entry for ROW."
  (let ((leaked (plist-get row :leakedBytes))
        (type (plist-get row :type)))
    (list row
          (vector (number-to-string (plist-get row :bytes))
                  (propertize (number-to-string leaked) 'face (if (> leaked 0) 'warning 'shadow))
                  (number-to-string (plist-get row :blocks))
                  (concat (flan--link (plist-get row :site) (plist-get row :location))
                          (and type (concat ", as " type)))))))

(defun flan--heap-total (rows)
  "Return a row that sums ROWS."
  (cl-flet ((sum (key) (seq-reduce #'+ (seq-map (lambda (row) (plist-get row key)) rows) 0)))
    (list :bytes (sum :bytes) :leakedBytes (sum :leakedBytes) :blocks (sum :blocks)
          :site "in all")))

(defun flan--show-heap (server rows)
  "Show ROWS, the heap of the program that SERVER is attached to."
  (with-current-buffer (get-buffer-create flan--heap-buffer)
    (unless (derived-mode-p 'flan-heap-mode) (flan-heap-mode))
    (setq flan--server server
          tabulated-list-entries
          (mapcar #'flan--heap-entry (append rows (list (flan--heap-total rows)))))
    (tabulated-list-print t)
    (display-buffer (current-buffer))))

(defun flan-heap ()
  "Show the program's live memory, the largest first, and how much has leaked."
  (interactive)
  (let ((server (flan--current-server)))
    (flan--request :flan/heap nil (lambda (rows) (flan--show-heap server rows)))))

(defun flan-heap-visit ()
  "Go to the form that allocated the memory at point."
  (interactive)
  (flan--visit (or (plist-get (tabulated-list-get-id) :location)
                   (user-error "This row has no source"))))

(provide 'flan-heap)
;;; flan-heap.el ends here
