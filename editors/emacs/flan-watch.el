;;; flan-watch.el --- Values that follow the running Flan program  -*- lexical-binding: t; -*-

;;; Commentary:

;; The watch buffer.  Killing it ends the watches.

;;; Code:

(require 'flan-server)
(require 'seq)
(require 'tabulated-list)

(defconst flan--watch-buffer "*flan-watch*")

(defvar-local flan--watches nil
  "The watched expressions.")

(defvar flan-watch-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map "a" #'flan-watch)
    (define-key map "d" #'flan-watch-remove)
    map)
  "Keymap for `flan-watch-mode'.")

(define-derived-mode flan-watch-mode tabulated-list-mode "Flan Watch"
  "Major mode for expressions whose values follow the running program."
  (setq tabulated-list-format [("Expression" 30) ("Value" 0)])
  (tabulated-list-init-header)
  (add-hook 'kill-buffer-hook (lambda () (flan--set-watches nil)) nil t))

(defun flan--draw-watches (values)
  "Show each watched expression with its entry in VALUES."
  (setq tabulated-list-entries
        (mapcar (lambda (code)
                  (let* ((row (seq-find (lambda (row) (equal (plist-get row :expression) code))
                                        values))
                         (text (or (plist-get row :value)
                                   (propertize (or (plist-get row :error) "") 'face 'error))))
                    (list code (vector code (subst-char-in-string ?\n ?\s text)))))
                flan--watches))
  (tabulated-list-print t))

(defun flan--set-watches (expressions)
  "Make EXPRESSIONS all that is watched."
  (setq flan--watches expressions)
  (flan--draw-watches nil)
  (when-let* ((server (flan--find-server)) ((flan--program server)))
    (flan--request :flan/watch `(:expressions ,(vconcat expressions)))))

(defun flan-watch (code)
  "Follow the value of the expression CODE in the running program."
  (interactive (list (read-string "Watch: " (thing-at-point 'symbol t))))
  (let ((server (flan--current-server)))
    (with-current-buffer (get-buffer-create flan--watch-buffer)
      (unless (derived-mode-p 'flan-watch-mode) (flan-watch-mode))
      (setq flan--server server)
      (flan--set-watches (append (remove code flan--watches) (list code)))
      (display-buffer (current-buffer)))))

(defun flan-watch-remove ()
  "Stop watching the expression at point."
  (interactive)
  (flan--set-watches (remove (tabulated-list-get-id) flan--watches)))

(defun flan--follow-watches (server method params)
  "Update the watch buffer from METHOD with PARAMS, if SERVER is its own."
  (when-let* ((buffer (get-buffer flan--watch-buffer)))
    (with-current-buffer buffer
      (when (eq server (flan--find-server))
        (pcase method
          ('flan/didWatch (flan--draw-watches (plist-get params :values)))
          ('flan/didAttach (flan--set-watches flan--watches)))))))

(add-hook 'flan-notification-functions #'flan--follow-watches)

(provide 'flan-watch)
;;; flan-watch.el ends here
